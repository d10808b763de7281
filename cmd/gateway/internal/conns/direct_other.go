//go:build !unix

package conns

import "net"

// direct returns nil, since this system has no write that is sure not to wait.
func direct(net.Conn) func([]byte) int { return nil }
