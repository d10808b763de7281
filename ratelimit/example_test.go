package ratelimit_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/paceline/paceline/ratelimit"
)

func Example() {
	gate, err := ratelimit.New(ratelimit.PerMinute(200).WithBurst(2))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gate.Allow(), gate.Allow(), gate.Allow())
	// Output: true true false
}

// A request pays one operation and an estimate in tokens, which is corrected afterwards.
func ExampleCompose() {
	gate, err := ratelimit.Compose(
		ratelimit.NewWindow(ratelimit.PerMinute(60)),
		ratelimit.NewWindow(ratelimit.PerMinute(10_000).In(ratelimit.Tokens)),
	)
	if err != nil {
		log.Fatal(err)
	}
	permit, err := gate.For("", 4000).Wait(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	permit.Settle(ratelimit.Outcome{Sent: true, Used: 1500})
	for _, s := range gate.Pool().Status() {
		fmt.Println(s.Remaining, "left of", s.Spec.Quota)
	}
	// Output:
	// 59 left of 60/min
	// 8500 left of 10000 tokens/min
}

func ExampleKeyed() {
	gate, err := ratelimit.Compose(ratelimit.NewKeyed(ratelimit.NewGCRA, ratelimit.PerHour(1)))
	if err != nil {
		log.Fatal(err)
	}
	err = gate.Limits()[0].SetOverrides(map[string]ratelimit.Quota{"paid": ratelimit.PerHour(100).WithBurst(10)})
	if err != nil {
		log.Fatal(err)
	}
	for _, tenant := range []string{"free", "paid"} {
		fmt.Println(tenant, gate.For(tenant, 1).Allow(), gate.For(tenant, 1).Allow())
	}
	// Output:
	// free true false
	// paid true true
}

func ExampleNewReader() {
	quota, err := ratelimit.ParseQuota("1 MiB/s")
	if err != nil {
		log.Fatal(err)
	}
	bandwidth, err := ratelimit.New(quota)
	if err != nil {
		log.Fatal(err)
	}
	r, err := ratelimit.NewReader(context.Background(), strings.NewReader("paced"), bandwidth)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := io.Copy(os.Stdout, r); err != nil {
		log.Fatal(err)
	}
	// Output: paced
}
