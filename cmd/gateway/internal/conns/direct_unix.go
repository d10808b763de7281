//go:build unix

package conns

import (
	"net"
	"syscall"
)

// direct returns a function that writes as much as the kernel takes without waiting, or nil.
// Its calls must take turns. An error is left for the next ordinary write to find.
func direct(conn net.Conn) func([]byte) int {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	var (
		data    []byte
		written int
	)
	write := func(fd uintptr) { written, _ = syscall.Write(int(fd), data) }
	return func(b []byte) int {
		data, written = b, 0
		_ = raw.Control(write)
		data = nil
		return max(written, 0)
	}
}
