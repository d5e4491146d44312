//go:build linux

package labtest

import (
	"fmt"
	"strings"
	"testing"
)

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Same returns an error unless got is what is wanted.
func Same[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// Holds returns an error unless a text contains what is wanted.
func Holds(text, want string) error {
	if !strings.Contains(text, want) {
		return fmt.Errorf("%q is not in:\n%s", want, text)
	}
	return nil
}

// Equal fails the test unless got is what is wanted.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if err := Same(got, want); err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

// Contains fails the test unless a text contains what is wanted.
func Contains(t testing.TB, what, text, want string) {
	t.Helper()
	if err := Holds(text, want); err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

// Fails fails the test unless there is an error, and it contains what is wanted.
func Fails(t testing.TB, what string, err error, want string) {
	t.Helper()
	if err == nil {
		t.Errorf("%s succeeded, and should have failed with %q", what, want)
		return
	}
	Contains(t, "the error of "+what, err.Error(), want)
}
