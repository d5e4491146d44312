package netboot

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"text/template"
	"time"

	"github.com/pin/tftp/v3"
	"github.com/vishvananda/netlink"
	"golang.org/x/crypto/nacl/box"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// tftpTime is ample for a boot loader.
const tftpTime = 2 * time.Minute

//go:embed scripts.tmpl
var scriptsText string

var scripts = template.Must(template.New("").Parse(scriptsText))

// caller knows a machine by the MAC address that the leader's answers go to, and so admits no pod and no host behind a router.
func (s *server) caller(address string) (n api.Newcomer, admitted bool) {
	host, _, _ := net.SplitHostPort(address) // It is from a socket.
	neighbours, _ := netlink.NeighList(s.index, netlink.FAMILY_V4)
	for _, neighbour := range neighbours {
		if mac := neighbour.HardwareAddr.String(); neighbour.IP.String() == host {
			s.with(func(r roster, _ time.Time) { n, admitted = r[mac].Newcomer, r.admits(mac) })
		}
	}
	return n, admitted
}

// gate closes the connections of all others at once, so that they take no place.
type gate struct {
	net.Listener
	*server
}

func (g gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if _, admitted := g.caller(conn.RemoteAddr().String()); admitted {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// smallFile returns a script or a boot loader.
func (s *server) smallFile(ctx context.Context, arch, name string) ([]byte, error) {
	script := scripts.Lookup(name)
	if script == nil {
		return s.read(ctx, arch, name)
	}
	args, err := s.read(ctx, arch, "args")
	var text bytes.Buffer
	if err == nil {
		err = script.Execute(&text, struct{ Server, Args string }{httpAddress(s.address), strings.TrimSpace(string(args))})
	}
	return text.Bytes(), err
}

func (s *server) sendByTFTP(ctx context.Context, name string, to io.ReaderFrom) error {
	transfer := to.(tftp.OutgoingTransfer)
	// Some firmware adds a byte.
	name = strings.TrimSuffix(strings.TrimLeft(name, "/"), "\xff")
	n, admitted := s.caller(new(transfer.RemoteAddr()).String())
	if !admitted || !strings.Contains(name, ".") {
		return fs.ErrNotExist
	}
	ctx, cancel := context.WithTimeout(ctx, tftpTime)
	defer cancel()
	select {
	case s.transfers <- struct{}{}:
		defer func() { <-s.transfers }()
	case <-ctx.Done():
		return ctx.Err()
	}
	content, err := s.smallFile(ctx, n.Arch, name)
	if err != nil {
		return err
	}
	transfer.SetSize(int64(len(content)))
	_, err = to.ReadFrom(untilDone{ctx, bytes.NewReader(content)})
	return err
}

// untilDone ends a transfer, which the TFTP server would go on with for as long as its client does.
type untilDone struct {
	ctx  context.Context
	from io.Reader
}

func (u untilDone) Read(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.from.Read(p)
}

func (s *server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	n, admitted := s.caller(request.RemoteAddr)
	switch name := strings.TrimPrefix(request.URL.Path, "/"); {
	case !admitted:
		http.Error(w, "this machine is not approved", http.StatusForbidden)
	case request.URL.Path == wire.PathKnock:
		s.serveKnock(w, request, n.MAC)
	case name == ipxeScript:
		text, err := s.smallFile(request.Context(), n.Arch, name)
		if err != nil {
			http.NotFound(w, request)
			return
		}
		_, _ = w.Write(text)
	default:
		s.relay(w, request, n.Arch, name)
	}
}

func (s *server) serveKnock(w http.ResponseWriter, request *http.Request, mac string) {
	var knock wire.Knock
	if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, 16<<10)).Decode(&knock); err != nil {
		http.Error(w, "this is not what an installer sends", http.StatusBadRequest)
		return
	}
	var answer wire.KnockAnswer
	s.with(func(r roster, now time.Time) { answer.Seed = r.knock(now, mac, knock) })
	if answer.Seed != nil {
		answer.Seed, _ = box.SealAnonymous(nil, answer.Seed, &knock.Key, rand.Reader) // That reader never fails.
	}
	_ = json.NewEncoder(w).Encode(answer) // The installer asks again.
}
