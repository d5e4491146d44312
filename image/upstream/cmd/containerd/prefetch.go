//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// prefetchSocket is served by the daemon's add-on imageshare.
const prefetchSocket = "/run/nodeinit/prefetch.sock"

// prefetch has the daemon fetch what other nodes have of an image. That is kept from the collector until release is called.
// If the image is whole, it has its name too. Only a refusal is an error: any other failure leaves the pull as it would be without the daemon.
func prefetch(ctx context.Context, socket string, r *cri.PullImageRequest) (whole bool, release func(), refusal error) {
	secret := r.GetAuth()
	message, _ := json.Marshal(map[string]string{ // Strings cannot fail.
		"image": r.GetImage().GetImage(), "username": secret.GetUsername(), "password": cmp.Or(secret.GetPassword(), secret.GetIdentityToken()),
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://nodeinit/", bytes.NewReader(message))
	if err != nil {
		return false, func() {}, nil //nolint:nilerr // The pull goes on without the daemon.
	}
	daemon := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	response, err := daemon.RoundTrip(request) //nolint:bodyclose // release does.
	if err != nil {
		return false, func() {}, nil //nolint:nilerr // Likewise.
	}
	if response.StatusCode == http.StatusConflict {
		why, _ := io.ReadAll(io.LimitReader(response.Body, 1000)) // It is refused all the same.
		refusal = errors.New(strings.TrimSpace(string(why)))
	}
	answered := response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(&whole) == nil
	return answered && whole, func() { _ = response.Body.Close() }, refusal
}
