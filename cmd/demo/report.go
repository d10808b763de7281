package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// runFlags are those of the commands that run for a time and then report.
type runFlags struct {
	venueFlags
	For   time.Duration `default:"30s" placeholder:"D" help:"How long to run, from the start (${default})."`
	Redis string        `placeholder:"URL" help:"Share the budget with other processes through this Redis server."`
	JSON  bool          `help:"Print the result as one JSON object."`
}

func (f runFlags) check() error {
	if f.For <= 0 {
		return errors.New("--for must be above zero")
	}
	return nil
}

// report is the result of a storm or of trading.
type report struct {
	Live      int   `json:"live"`
	Stale     int   `json:"stale"`
	Reads     int64 `json:"reads"`
	Accepted  int64 `json:"accepted"`
	Rejected  int64 `json:"rejected"`
	Unknown   int64 `json:"unknown"`
	NotSent   int64 `json:"not_sent"`
	Throttled int64 `json:"throttled"`
}

func (r report) String() string {
	return fmt.Sprintf("subscriptions  %d live, %d stale\nreads          %d\n"+
		"transactions   %d accepted, %d rejected, %d unknown, %d not sent\nthrottled      %d",
		r.Live, r.Stale, r.Reads, r.Accepted, r.Rejected, r.Unknown, r.NotSent, r.Throttled)
}

func (r report) print(w io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(r)
	}
	_, err := fmt.Fprintln(w, r)
	return err
}
