package netboot

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"text/template"
	"time"

	"github.com/pin/tftp/v3"
	"golang.org/x/crypto/nacl/box"

	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

//go:embed scripts.tmpl
var scripts string

// script is what the scripts are filled with. Only MAC comes from the client.
type script struct {
	Server, Arch, MAC, Args string
	Approved                bool
}

func (s script) render(name string) ([]byte, error) {
	var text bytes.Buffer
	err := template.Must(template.New("").Parse(scripts)).ExecuteTemplate(&text, name, s)
	return text.Bytes(), err
}

// tftpFiles has the architecture of each file that firmware, shim or GRUB asks for by TFTP.
var tftpFiles = map[string]string{
	"undionly.kpxe": "amd64", "shimx64.efi": "amd64", "grubx64.efi": "amd64", "grub/x86_64-efi/grub.cfg": "amd64",
	"shimaa64.efi": "arm64", "grubaa64.efi": "arm64", "grub/arm64-efi/grub.cfg": "arm64",
}

func (s *server) sendByTFTP(ctx context.Context, name string, to io.ReaderFrom) error {
	// Some firmware adds a byte.
	name = strings.TrimRight(strings.TrimLeft(name, "/"), "\xff")
	arch, known := tftpFiles[name]
	if !known {
		return fs.ErrNotExist
	}
	select {
	case s.transfers <- struct{}{}:
		defer func() { <-s.transfers }()
	default:
		return errors.New("too many machines are booting")
	}
	content, err := script{Server: httpAddress(s.address), Arch: arch}.render("start")
	if !strings.HasSuffix(name, ".cfg") {
		content, err = s.read(ctx, arch, name)
	}
	if err != nil {
		return err
	}
	to.(tftp.OutgoingTransfer).SetSize(int64(len(content)))
	_, err = to.ReadFrom(bytes.NewReader(content))
	return err
}

func (s *server) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{arch}/script/{mac}/{name}", s.serveScript)
	routes.HandleFunc("GET /{arch}/file/{name}", s.relay)
	routes.HandleFunc("POST "+wire.PathKnock, s.serveKnock)
	return routes
}

func (s *server) serveScript(w http.ResponseWriter, request *http.Request) {
	name := request.PathValue("name")
	mac, sound := plainMAC(request.PathValue("mac"))
	args, err := s.read(request.Context(), request.PathValue("arch"), "args")
	filling := script{Server: httpAddress(s.address), Arch: request.PathValue("arch"), MAC: mac, Args: strings.TrimSpace(string(args))}
	if err != nil || !sound {
		http.NotFound(w, request)
		return
	}
	s.with(func(r *roster, now time.Time) {
		if holds, passes := strings.CutPrefix(name, "holds-"); passes {
			r.pass(now, mac, holds != "nodeinit")
		} else if name == "grub" {
			put(r.booting, mac, boot{at: now, arch: filling.Arch})
		}
		filling.Approved = r.isApproved(mac)
	})
	text, err := filling.render(name)
	if err != nil {
		http.NotFound(w, request)
		return
	}
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(text))
}

func (s *server) serveKnock(w http.ResponseWriter, request *http.Request) {
	var knock wire.Knock
	err := json.NewDecoder(http.MaxBytesReader(w, request.Body, 16<<10)).Decode(&knock)
	mac, sound := plainMAC(knock.MAC)
	if knock.MAC = mac; err != nil || !sound {
		http.Error(w, "this is not what an installer sends", http.StatusBadRequest)
		return
	}
	var answer wire.KnockAnswer
	s.with(func(r *roster, now time.Time) { answer.Seed = r.knock(now, knock) })
	if answer.Seed != nil {
		answer.Seed, _ = box.SealAnonymous(nil, answer.Seed, &knock.Key, rand.Reader) // That reader never fails.
	}
	_ = json.NewEncoder(w).Encode(answer) // The installer asks again.
}
