//go:build e2e && linux

// Package e2e is the short end-to-end suite: real images in a lab, one scenario a file.
package e2e

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	if ca := os.Getenv(frontProxyCAVariable); ca != "" {
		serveExtensionAPI(ca)
	}
	os.Exit(m.Run())
}
