package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

const (
	timeHeader     = "Nodeinit-Time"
	maxMessageSize = 64 << 10
)

// Caller is the other end of a call.
type Caller struct {
	pki.Peer
	// ClockOffset is how far its clock is ahead of ours.
	ClockOffset time.Duration
}

// Refusal is an answer other than success.
type Refusal struct {
	Status int    `json:"-"`
	Code   string `json:"code,omitempty"`
	Reason string `json:"error"`
}

func (r *Refusal) Error() string { return r.Reason }

// Is matches refusals by code, so that errors.Is works across the wire.
func (r *Refusal) Is(target error) bool {
	other, ok := target.(*Refusal)
	return ok && r.Code != "" && r.Code == other.Code
}

// The refusals that callers act on.
var (
	ErrNotLeader = &Refusal{http.StatusServiceUnavailable, "NotLeader", "it is not the leader"}
	ErrDuplicate = &Refusal{http.StatusConflict, "Duplicate", "another machine runs with this node's identity"}
	ErrForbidden = &Refusal{http.StatusForbidden, "Forbidden", pki.ErrWorkerToken.Error()}
)

// Query serves a route that takes no message.
func Query[Out any](keys *pki.Keyring, serve func(context.Context, Caller, url.Values) (Out, error)) http.HandlerFunc {
	return handle(keys, func(r *http.Request, caller Caller) (Out, error) {
		return serve(r.Context(), caller, r.URL.Query())
	})
}

// Command serves a route that takes a message.
func Command[In, Out any](keys *pki.Keyring, serve func(context.Context, Caller, In) (Out, error)) http.HandlerFunc {
	return handle(keys, func(r *http.Request, caller Caller) (none Out, _ error) {
		var message In
		if err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxMessageSize)).Decode(&message); err != nil {
			return none, BadRequest("unreadable message: %v", err)
		}
		return serve(r.Context(), caller, message)
	})
}

// BadRequest refuses a message that will never succeed.
func BadRequest(format string, args ...any) error {
	return &Refusal{Status: http.StatusBadRequest, Reason: fmt.Sprintf(format, args...)}
}

func handle[Out any](keys *pki.Keyring, serve func(*http.Request, Caller) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var answer Out
		caller, err := identify(keys, r.TLS, r.Header)
		if err == nil {
			answer, err = serve(r, caller)
		}
		stamp(w.Header())
		w.Header().Set("Content-Type", "application/json")
		if err == nil {
			_ = json.NewEncoder(w).Encode(answer) // It fails only if the caller has gone.
			return
		}
		refusal, ok := errors.AsType[*Refusal](err)
		if !ok {
			refusal = &Refusal{Status: http.StatusServiceUnavailable, Reason: err.Error()}
		}
		w.WriteHeader(refusal.Status)
		_ = json.NewEncoder(w).Encode(refusal)
	}
}

func stamp(header http.Header) { header.Set(timeHeader, time.Now().UTC().Format(time.RFC3339Nano)) }

func identify(keys *pki.Keyring, connection *tls.ConnectionState, header http.Header) (Caller, error) {
	if connection == nil {
		return Caller{}, errors.New("no TLS")
	}
	who, err := keys.Identify(*connection)
	caller := Caller{Peer: who}
	if sent, parseErr := time.Parse(time.RFC3339Nano, header.Get(timeHeader)); parseErr == nil {
		caller.ClockOffset = time.Until(sent)
	}
	return caller, err
}
