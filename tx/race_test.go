//go:build race

package tx_test

const raceDetector = true
