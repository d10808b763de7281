package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
)

// socket is a gorilla connection that several goroutines may write to.
type socket struct {
	*websocket.Conn
	writing sync.Mutex
}

// dialSocket opens a socket that lasts no longer than ctx.
func dialSocket(ctx context.Context, addr string) (*socket, error) {
	conn, _, err := new(websocket.Dialer).DialContext(ctx, "ws://"+addr+"/stream", nil) //nolint:bodyclose // gorilla closes it
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return &socket{Conn: conn}, err
}

func acceptSocket(w http.ResponseWriter, r *http.Request) (*socket, error) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	return &socket{Conn: conn}, err
}

func (s *socket) write(frame []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.WriteMessage(websocket.TextMessage, frame)
}

// each hands over frames until the socket or the handler fails.
func (s *socket) each(handle func(frame []byte) error) {
	for {
		if _, frame, err := s.ReadMessage(); err != nil || handle(frame) != nil {
			return
		}
	}
}

// exchange writes a frame, and reads a number of replies that must each hold some text.
func (s *socket) exchange(frame []byte, replies int, text string) error {
	if err := s.write(frame); err != nil {
		return err
	}
	for range replies {
		_, reply, err := s.ReadMessage()
		if err != nil {
			return err
		}
		if !bytes.Contains(reply, []byte(text)) {
			return fmt.Errorf("a reply lacks %s: %.200s", text, reply)
		}
	}
	return nil
}
