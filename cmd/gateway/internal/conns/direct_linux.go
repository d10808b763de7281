package conns

import (
	"net"
	"syscall"
	"unsafe"
)

// Direct returns a TCP connection whose reads and writes first try a raw system call, and any other
// connection as it is. An ordinary call wakes the Go runtime's monitor thread if the process was idle,
// which costs an order more than pacing it does. A raw one is safe, since the socket never blocks.
//
// Reads must take turns, and so must writes.
func Direct(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	return &direct{Conn: conn, read: rawCall(raw.Read, syscall.SYS_READ), write: rawCall(raw.Write, syscall.SYS_WRITE)}
}

type direct struct {
	net.Conn
	read, write func([]byte) int
	filled      bool // the last read filled its buffer
}

// rawCall returns a function that reports how many bytes a system call moved. Only a read waits for
// the socket. An error counts as none, and is left for an ordinary call to report.
func rawCall(withSocket func(func(fd uintptr) bool) error, number uintptr) func([]byte) int {
	var (
		data  []byte
		moved int
	)
	call := func(fd uintptr) (done bool) {
		n, _, errno := syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
		moved = max(int(n), 0)
		return errno != syscall.EAGAIN || number != syscall.SYS_READ
	}
	return func(b []byte) int {
		data, moved = b, 0
		_ = withSocket(call)
		data = nil
		return moved
	}
}

func (d *direct) Read(b []byte) (n int, err error) {
	if !d.filled { // a reader that falls behind needs the monitor, which makes it share its thread
		n = d.read(b)
	}
	if n == 0 {
		n, err = d.Conn.Read(b)
	}
	d.filled = n == len(b)
	return n, err
}

func (d *direct) Write(b []byte) (int, error) {
	n := d.tryWrite(b)
	if n == len(b) {
		return n, nil
	}
	rest, err := d.Conn.Write(b[n:])
	return n + rest, err
}

func (d *direct) tryWrite(b []byte) int { return d.write(b) }
