package repository

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	// listType is that of the second version of restic's REST protocol, which is the one spoken here.
	listType = "application/vnd.x.restic.rest.v2"
	// maxListSize is that of the list of a repository of several TB.
	maxListSize = 64 << 20
)

// Handler serves a store. It tells failed of each failure of the store's own, with nil for each success; that may be nil.
func Handler(store Store, failed func(error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		if name != "" && (!fs.ValidPath(strings.TrimSuffix(name, "/")) || strings.Contains(name, `\`)) {
			http.Error(w, "that is no file's name", http.StatusBadRequest)
			return
		}
		err := serve(w, r, store, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			http.NotFound(w, r)
			return
		case errors.Is(err, ErrFull):
			http.Error(w, err.Error(), http.StatusInsufficientStorage)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
		if failed != nil && r.Context().Err() == nil {
			failed(err)
		}
	})
}

func serve(w http.ResponseWriter, r *http.Request, store Store, name string) error {
	ctx, isFolder := r.Context(), name == "" || strings.HasSuffix(name, "/")
	switch {
	case isFolder && r.Method == http.MethodGet:
		entries, err := store.List(ctx, name)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", listType)
		_ = json.NewEncoder(w).Encode(append([]Entry{}, entries...)) // It fails only if the caller has gone.
		return nil
	case isFolder:
		return nil // Folders come and go with their files.
	case r.Method == http.MethodDelete:
		return store.Delete(ctx, name)
	case r.Method == http.MethodPost || r.Method == http.MethodPut:
		if r.ContentLength < 0 {
			return errors.New("a file's size must come first")
		}
		err := store.Put(ctx, name, r.Body, r.ContentLength)
		_, _ = io.Copy(io.Discard, r.Body) // A caller that is cut off as it sends would never learn why.
		return err
	}
	return send(w, r, store, name)
}

// send answers a range that goes past the end with what there is.
func send(w http.ResponseWriter, r *http.Request, store Store, name string) error {
	var first, last int64
	given, _ := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last) // Either may be left out.
	if given < 2 {
		size, err := store.Size(r.Context(), name)
		if last = size - 1; err != nil {
			return err
		}
	}
	content, length := io.ReadCloser(http.NoBody), max(0, last-first+1)
	if r.Method != http.MethodHead && length > 0 {
		var err error
		if content, length, err = store.Get(r.Context(), name, first, length); err != nil {
			return err
		}
	}
	defer content.Close()
	if w.Header().Set("Content-Length", strconv.FormatInt(length, 10)); given > 0 {
		w.WriteHeader(http.StatusPartialContent)
	}
	_, _ = io.Copy(w, content) // The caller knows from the length if it is cut short.
	return nil
}

// Remote is a store that a Handler serves.
type Remote struct {
	Transport http.RoundTripper
	// URL ends in a slash.
	URL string
}

// OfCaller returns the store that the caller of a job offers.
func OfCaller(caller http.RoundTripper) Store {
	return Remote{Transport: caller, URL: "http://caller/"}
}

func (s Remote) do(ctx context.Context, method, name string, prepare func(*http.Request)) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+(&url.URL{Path: name}).EscapedPath(), nil)
	if err != nil {
		return nil, err
	}
	if prepare != nil {
		prepare(request)
	}
	response, err := s.Transport.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusNotFound:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case http.StatusInsufficientStorage:
		return nil, ErrFull
	}
	why, _ := io.ReadAll(io.LimitReader(response.Body, 500)) // The status is left.
	return nil, errors.New(strings.TrimSpace(response.Status + ": " + string(why)))
}

// List implements Store.
func (s Remote) List(ctx context.Context, folder string) (entries []Entry, _ error) {
	response, err := s.do(ctx, http.MethodGet, folder, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxListSize)).Decode(&entries)
	return entries, err
}

// Size implements Store.
func (s Remote) Size(ctx context.Context, name string) (int64, error) {
	response, err := s.do(ctx, http.MethodHead, name, nil)
	if err != nil {
		return 0, err
	}
	return response.ContentLength, response.Body.Close()
}

// Get implements Store.
func (s Remote) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, int64, error) {
	response, err := s.do(ctx, http.MethodGet, name, func(r *http.Request) { r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)) })
	if err != nil {
		return nil, 0, err
	}
	return response.Body, response.ContentLength, nil
}

// Put implements Store.
func (s Remote) Put(ctx context.Context, name string, content io.Reader, size int64) error {
	response, err := s.do(ctx, http.MethodPut, name, func(r *http.Request) {
		if size > 0 {
			r.Body, r.ContentLength = io.NopCloser(content), size
		}
	})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Delete implements Store.
func (s Remote) Delete(ctx context.Context, name string) error {
	response, err := s.do(ctx, http.MethodDelete, name, nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
