package wire

import (
	"bufio"
	"io"
	"net/http"

	"github.com/paceline/paceline/model"
)

// refusalSize is more than the length of any refusal that the venue sends.
const refusalSize = 1024

// PeekError returns the failure that a reply reports, and leaves its body to be read whole.
func PeekError(resp *http.Response) error {
	if body, ok := resp.Body.(*peekedBody); ok {
		return body.failure
	}
	if resp.StatusCode == http.StatusSwitchingProtocols ||
		resp.StatusCode == http.StatusOK && resp.ContentLength > refusalSize {
		return nil
	}
	body := bufio.NewReaderSize(resp.Body, refusalSize)
	start, err := body.Peek(refusalSize)
	var rest io.Reader = body
	if err != nil { // Peek has consumed it, and the caller must see how the body ended
		rest = io.MultiReader(io.LimitReader(body, int64(len(start))), failingReader{err})
	}
	peeked := &peekedBody{rest, resp.Body, model.ReplyError(resp.StatusCode, resp.Header, start)}
	resp.Body = peeked
	return peeked.failure
}

// peekedBody keeps the result, so that a second PeekError reads nothing.
type peekedBody struct {
	io.Reader
	io.Closer
	failure error
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
