package rest_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paceline/paceline/consts"
	"github.com/paceline/paceline/model"
	"github.com/paceline/paceline/rest"
)

func TestAMissingEndpointIsToldFromAFailingOne(t *testing.T) {
	for err, absent := range map[error]bool{
		&model.Error{Status: http.StatusNotFound}:                              true,
		&model.Error{Status: http.StatusForbidden}:                             true,
		&model.Error{Status: http.StatusBadRequest, Code: consts.CodeNotFound}: true,
		rest.ErrBadReply: true,
		&model.Error{Status: http.StatusBadRequest, Code: consts.CodeBadParam}: false,
		&model.Error{Status: http.StatusMethodNotAllowed}:                      false,
		&model.Error{Status: http.StatusBadGateway}:                            false,
		context.DeadlineExceeded:                                               false,
	} {
		require.Equal(t, absent, rest.Absent(fmt.Errorf("GET: %w", err)), "%v", err)
	}
}
