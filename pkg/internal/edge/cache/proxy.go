package cache

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxAnswer is the largest that is kept. A larger one passes by.
const maxAnswer = 8 << 20

// proxy answers the requests of one caller.
type proxy struct {
	who    caller
	store  *store
	uplink *uplink
	// self is where pods reach the cache.
	self netip.AddrPort
}

// RoundTrip answers a failure too, so that the caller can show its cause.
func (p proxy) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	q, kept := queryOf(p.who, r)
	var response *http.Response
	var err error
	switch {
	case p.who == kubelet && r.Method == http.MethodPost && tokenPath.MatchString(r.URL.Path):
		response, err = p.requestToken(r)
	case !kept:
		response, err = p.uplink.send(p.who, r)
	case isSet(r, "sendInitialEvents"):
		// Clients then list and watch, as they do with an older server.
		return failure(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "sendInitialEvents is not served on an edge node"), nil
	case isSet(r, "watch"):
		return p.watch(q, r), nil
	default:
		response, err = p.read(q, r)
	}
	if err != nil {
		return failure(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "the edge cache cannot reach the API: "+err.Error()), nil //nolint:nilerr // Clients retry a status.
	}
	return response, nil
}

func (p proxy) requestToken(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return p.read(query{Caller: p.who, URL: r.URL.Path, Accept: jsonOnly(""), BodyHash: fmt.Sprintf("%x", sha256.Sum256(body))}, r)
}

// ask asks for all of a list, which a server may always give instead of a page.
func (p proxy) ask(q query, r *http.Request) (*http.Response, error) {
	if p.awaitsSettling(q) && time.Now().Before(p.uplink.settledAt.Get()) {
		return nil, errOffline
	}
	values := r.URL.Query()
	values.Del("limit")
	r.URL.RawQuery = values.Encode()
	r.Header.Set("Accept", q.acceptFor(r.Header.Get("Accept")))
	r.Header.Del("Accept-Encoding")
	response, err := p.uplink.send(p.who, r)
	if err != nil || response.StatusCode != http.StatusForbidden && response.StatusCode != http.StatusNotFound || !p.store.with(q, func(*slot) {}) {
		return response, err
	}
	if p.uplink.probe(context.WithoutCancel(r.Context())); !p.uplink.up.Get() {
		return nil, errors.Join(errOffline, response.Body.Close())
	}
	p.store.drop(q)
	return response, nil
}

// awaitsSettling is true of endpoints from before an outage. They are kept until the cluster has
// learnt that the node's pods are well, and then listed anew, so that its Services work throughout.
func (p proxy) awaitsSettling(q query) (awaits bool) {
	if strings.HasPrefix(q.URL, "/apis/discovery.k8s.io/") {
		p.store.with(q, func(held *slot) { awaits = held.listedAt.Before(p.uplink.settledAt.Get().Add(-settling)) })
	}
	return awaits
}

func (p proxy) read(q query, r *http.Request) (*http.Response, error) {
	response, err := p.ask(q, r)
	if err == nil && response.StatusCode/100 == 2 {
		response, err = p.keep(q, response)
	}
	if err == nil && response.StatusCode < http.StatusInternalServerError {
		return response, nil
	}
	last, found := p.store.answer(q)
	if !found {
		return response, err
	}
	if err == nil {
		_ = response.Body.Close()
	}
	return answer(http.StatusOK, bytes.NewReader(last)), nil
}

func (p proxy) keep(q query, response *http.Response) (*http.Response, error) {
	rest := response.Body
	body, err := io.ReadAll(io.LimitReader(rest, maxAnswer))
	if err != nil {
		_ = rest.Close()
		return nil, err
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") || len(body) == maxAnswer || !json.Valid(body) {
		p.store.drop(q)
	} else {
		e := entryOf(q, body, p.editor(q))
		p.store.with(q, func(held *slot) { e.FormerToken, _ = held.grant() })
		body, response.ContentLength = e.answer(), -1
		response.Header.Del("Content-Length")
		p.store.put(e)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), rest), rest}
	return response, nil
}

// editor tells the kubelet that the API's Service is here. That is where it then sends its pods.
func (p proxy) editor(q query) func(json.RawMessage) json.RawMessage {
	return func(object json.RawMessage) json.RawMessage {
		var service corev1.Service
		if q.Caller != kubelet || !q.isOf("services") || json.Unmarshal(object, &service) != nil ||
			service.Namespace != metav1.NamespaceDefault || service.Name != "kubernetes" || len(service.Spec.Ports) == 0 {
			return object
		}
		service.Spec.ClusterIP, service.Spec.ClusterIPs, service.Spec.Ports[0].Port = p.self.Addr().String(), []string{p.self.Addr().String()}, int32(p.self.Port())
		edited, _ := json.Marshal(service) // It came from JSON.
		return edited
	}
}

func answer(code int, body io.Reader) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(body), ContentLength: -1}
}

func failure(code int, reason metav1.StatusReason, message string) *http.Response {
	encoded, _ := json.Marshal(metav1.Status{ // It has no field that can fail.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	})
	return answer(code, bytes.NewReader(encoded))
}
