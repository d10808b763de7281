package main

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/klauspost/cpuid/v2"

	"github.com/paceline/paceline/bench/internal/report"
)

// Paths are from the directory of this module.
const (
	repositoryRoot = ".."
	documentPath   = repositoryRoot + "/docs/performance.md"
	chartPath      = repositoryRoot + "/docs/pacing.png"
)

func describeRun(start time.Time) string {
	return fmt.Sprintf("Measured in %.0f s on %d CPUs (%s), %s/%s, %s.\n",
		time.Since(start).Seconds(), runtime.GOMAXPROCS(0), cpuid.CPU.BrandName, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

func updateDocument(results string) error {
	old, err := os.ReadFile(documentPath)
	if err != nil {
		return err
	}
	text, err := report.Splice(string(old), results)
	if err != nil {
		return fmt.Errorf("%s: %w", documentPath, err)
	}
	return os.WriteFile(documentPath, []byte(text), 0o644)
}
