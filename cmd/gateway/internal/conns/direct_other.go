//go:build !linux

package conns

import "net"

// Direct returns the connection as it is. Only Linux has a faster way to use it.
func Direct(conn net.Conn) net.Conn { return conn }
