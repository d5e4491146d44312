//go:build !node

package main

import (
	"bufio"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// consent is the question that a destructive command asks.
type consent struct{ given bool }

func (c *consent) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.given, "yes", false, "do not ask first")
}

type (
	confirmKey  struct{}
	confirmFunc func(ctx context.Context, question string) bool
)

// withConfirm has a command ask its questions elsewhere than at the terminal.
func withConfirm(ctx context.Context, confirm confirmFunc) context.Context {
	return context.WithValue(ctx, confirmKey{}, confirm)
}

// ask says what will happen, and fails unless the operator agrees.
func (c *consent) ask(cmd *cobra.Command, consequences string) error {
	if confirm, elsewhere := cmd.Context().Value(confirmKey{}).(confirmFunc); elsewhere {
		if !confirm(cmd.Context(), consequences) {
			return errors.New("nothing was changed")
		}
		return nil
	}
	cmd.PrintErrln(consequences)
	if c.given {
		return nil
	}
	cmd.PrintErr("Go on? [y/N] ")
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // No input is a no.
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed; --yes skips the question")
	}
	return nil
}
