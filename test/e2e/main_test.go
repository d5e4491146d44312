//go:build e2e && linux

// Package e2e is the short end-to-end suite: real images in a lab, one scenario a file.
package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if ca := os.Getenv(frontProxyCAVariable); ca != "" {
		serveExtensionAPI(ca)
	}
	os.Exit(m.Run())
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectContains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %q:\n%s", what, want, got)
	}
}

func expectFailure(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil {
		t.Errorf("%s succeeded, and should have failed with %q", what, want)
		return
	}
	expectContains(t, "the error of "+what, err.Error(), want)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
