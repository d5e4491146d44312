// Package outbound connects to servers outside the cluster.
package outbound

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
)

// ErrForbiddenAddress is the refusal to connect.
var ErrForbiddenAddress = errors.New("a link-local or cloud metadata address, which a node never contacts")

// Transport trusts roots, or the system's if that is nil. It takes no proxy from the environment.
func Transport(roots *x509.CertPool, proxy Proxy) *http.Transport {
	dialer := &net.Dialer{Timeout: 15 * time.Second, Control: func(_, address string, _ syscall.RawConn) error { return checkAddress(address) }}
	return &http.Transport{
		Proxy:                  proxy.choose,
		OnProxyConnectResponse: explainRefusal,
		DialContext:            dialer.DialContext,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots},
		TLSHandshakeTimeout:    15 * time.Second,
		ResponseHeaderTimeout:  time.Minute,
		IdleConnTimeout:        30 * time.Second,
		DisableCompression:     true,
	}
}

// checkAddress sees what a name resolved to, and where a redirect leads, which the seed's check cannot.
func checkAddress(address string) error {
	target, err := netip.ParseAddrPort(address)
	if err == nil && config.IsLinkLocalOrMetadata(target.Addr()) {
		return ErrForbiddenAddress
	}
	return err
}

// Guard is for a library that makes its own transport, and takes only its choice of a proxy. It refuses what Transport would.
func Guard(proxy func() Proxy) func(*http.Request) (*url.URL, error) {
	return func(request *http.Request) (*url.URL, error) {
		through, err := proxy().choose(request)
		if through != nil || err != nil {
			return through, err
		}
		addresses, err := net.DefaultResolver.LookupNetIP(request.Context(), "ip", request.URL.Hostname())
		if slices.ContainsFunc(addresses, config.IsLinkLocalOrMetadata) {
			return nil, ErrForbiddenAddress
		}
		return nil, err
	}
}
