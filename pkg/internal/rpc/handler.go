package rpc

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

const (
	timeHeader     = "Nodeinit-Time"
	authorHeader   = "Nodeinit-Author"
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
	// Forced is true of an order that the operator gave with --force.
	Forced bool `json:"forced,omitempty"`
}

func (r *Refusal) Error() string { return r.Reason }

// Is matches refusals by code, so that errors.Is works across the wire.
func (r *Refusal) Is(target error) bool {
	other, ok := target.(*Refusal)
	return ok && r.Code != "" && r.Code == other.Code && (r.Forced || !other.Forced)
}

// The refusals that callers act on.
var (
	ErrNotLeader = &Refusal{Status: http.StatusServiceUnavailable, Code: "NotLeader", Reason: "it is not the leader"}
	ErrDuplicate = &Refusal{Status: http.StatusConflict, Code: "Duplicate", Reason: "another machine runs with this node's identity"}
	ErrRemoved   = &Refusal{Status: http.StatusGone, Code: "Removed", Reason: "this node was removed from the cluster"}
	ErrReset     = &Refusal{Status: http.StatusGone, Code: "Reset", Reason: "this node was told to wipe itself"}
	// ErrForcedReset is an ErrReset too.
	ErrForcedReset = &Refusal{Status: http.StatusGone, Code: "Reset", Reason: "this node was told to wipe itself and its volumes", Forced: true}
	// ErrRevoked is for all calls of a removed node but its check-in.
	ErrRevoked   = &Refusal{Status: http.StatusForbidden, Code: "Revoked", Reason: "the caller was removed from the cluster"}
	ErrForbidden = &Refusal{Status: http.StatusForbidden, Code: "Forbidden", Reason: pki.ErrWorkerToken.Error()}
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
		message, err := readMessage[In](r)
		if err != nil {
			return none, err
		}
		return serve(r.Context(), caller, message)
	})
}

func readMessage[In any](r *http.Request) (message In, _ error) {
	if err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxMessageSize)).Decode(&message); err != nil {
		return message, BadRequest("unreadable message: %v", err)
	}
	if audited, is := any(message).(Audited); is {
		Audit(r.Context(), audited.Audit)
	}
	return message, nil
}

// Intake serves a route that takes a file.
func Intake[Out any](keys *pki.Keyring, serve func(context.Context, Caller, io.Reader) (Out, error)) http.HandlerFunc {
	return handle(keys, func(r *http.Request, caller Caller) (Out, error) { return serve(r.Context(), caller, r.Body) })
}

// Output serves a route that answers with a file.
func Output(serve func(context.Context, io.Writer) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		out := &countingWriter{Writer: w}
		switch err := serve(r.Context(), out); {
		case err != nil && out.written > 0:
			panic(http.ErrAbortHandler) // The status has been sent; only a broken connection can tell.
		case err != nil:
			Refuse(w, err)
		}
	}
}

// Stream is Output for an answer that depends on the query, and whose every write is sent at once.
func Stream(serve func(context.Context, url.Values, io.Writer) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		Output(func(ctx context.Context, out io.Writer) error {
			return serve(ctx, r.URL.Query(), flushingWriter{out, http.NewResponseController(w)})
		})(w, r)
	}
}

type flushingWriter struct {
	io.Writer
	control *http.ResponseController
}

func (f flushingWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil // A refusal may yet follow.
	}
	n, err := f.Writer.Write(p)
	return n, errors.Join(err, f.control.Flush())
}

type countingWriter struct {
	io.Writer
	written int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.written += int64(len(p))
	return c.Writer.Write(p)
}

// Reply answers a caller that the route has judged itself.
func Reply[T any](w http.ResponseWriter, answer T, err error) {
	if err != nil {
		Refuse(w, err)
		return
	}
	reply(w, http.StatusOK, answer)
}

// FullOnly keeps holders of a worker token from a route.
func FullOnly(keys *pki.Keyring, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if caller, err := identify(keys, r.TLS, r.Header); err != nil || !caller.Full {
			Refuse(w, ErrForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// IsUnknownRoute is true of the answer that an earlier release gives to a call that is new.
func IsUnknownRoute(err error) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	return refused && refusal.Status == http.StatusNotFound && refusal.Code == ""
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
		Reply(w, answer, err)
	}
}

// Refuse answers with an error.
func Refuse(w http.ResponseWriter, err error) {
	if noting, is := w.(*auditWriter); is {
		noting.entry.Failure = err
	}
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		refusal = &Refusal{Status: http.StatusServiceUnavailable, Reason: err.Error()}
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			refusal.Reason = fmt.Sprintf("the node broke off, as when the leader changes or etcd is slow (%v); an order may have been stored all the same", err)
		}
	}
	reply(w, refusal.Status, refusal)
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	stamp(w.Header())
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the caller has gone.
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
