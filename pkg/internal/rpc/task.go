package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

const (
	progressPeriod = 500 * time.Millisecond
	// taskSilence tells a node that died from one that is busy, since that still reports.
	taskSilence = 45 * time.Second
)

// Progress is how far a long task is.
type Progress struct {
	// Done and Total count bytes. Total is zero while it is not known.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
	// Note says what the task is doing, if that is not transferring.
	Note string `json:"note,omitempty"`
}

// taskLine is one line of a task's answer. The last has a result or a failure.
type taskLine[Out any] struct {
	Progress Progress `json:"progress"`
	Result   *Out     `json:"result,omitempty"`
	Failure  *Refusal `json:"failure,omitempty"`
}

// Task serves a route that takes long. It answers at once, and goes on with a line of JSON twice a second.
func Task[Out any](serve func(context.Context, url.Values, io.Reader, *watch.Value[Progress]) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		if err := control.EnableFullDuplex(); err != nil {
			Refuse(w, err)
			return
		}
		stamp(w.Header())
		w.Header().Set("Content-Type", "application/jsonl")
		tell(w, flushingWriter{w, control}, func(progress *watch.Value[Progress]) (Out, error) {
			return serve(r.Context(), r.URL.Query(), r.Body, progress)
		})
		// Closing on a caller that still sends would cost it the last line. It hangs up once it has that.
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// tell writes a task's lines until it has ended.
func tell[Out any](w http.ResponseWriter, lines io.Writer, task func(*watch.Value[Progress]) (Out, error)) {
	var progress watch.Value[Progress]
	ended := make(chan taskLine[Out])
	go func() {
		if result, err := task(&progress); err != nil {
			ended <- taskLine[Out]{Failure: &Refusal{Reason: err.Error()}}
		} else {
			ended <- taskLine[Out]{Result: &result}
		}
	}()
	for line := (taskLine[Out]{}); ; {
		line.Progress = progress.Get()
		_ = json.NewEncoder(lines).Encode(line) // It fails only if the caller has gone, which ends the task.
		if line.Result != nil || line.Failure != nil {
			if noting, is := w.(*auditWriter); is && line.Failure != nil {
				noting.entry.Failure = line.Failure
			}
			return
		}
		select {
		case line = <-ended:
		case <-time.After(progressPeriod):
		}
	}
}

// Follow starts a task and reports its progress until it ends. The body may be nil.
func Follow[Out any](ctx context.Context, c *Client, host, route string, body io.Reader, report func(Progress)) (none Out, _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(taskSilence, func() { cancel(errors.New("the node has fallen silent")) })
	defer silence.Stop()
	response, _, err := c.open(ctx, http.MethodPost, host, route, body)
	if err != nil {
		return none, err
	}
	defer response.Close()
	return listen[Out](response, func(progress Progress) {
		silence.Reset(taskSilence)
		report(progress)
	})
}

// listen reads what tell writes.
func listen[Out any](lines io.Reader, report func(Progress)) (none Out, _ error) {
	limited := &io.LimitedReader{R: lines}
	for decoder := json.NewDecoder(limited); ; {
		var line taskLine[Out]
		limited.N = maxAnswerSize
		if err := decoder.Decode(&line); err != nil {
			return none, fmt.Errorf("the answer broke off: %w", plainError(err))
		}
		report(line.Progress)
		if line.Failure != nil {
			return none, line.Failure
		}
		if line.Result != nil {
			return *line.Result, nil
		}
	}
}
