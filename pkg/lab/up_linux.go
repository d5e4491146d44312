package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/disk"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/lan"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Options says what holds for a whole lab.
type Options struct {
	// Name also names the cluster. It is DefaultName if empty.
	Name string
	// Binary is the nodeinit program, as for Open.
	Binary string
	// Image is the raw image for the host's architecture. If it is empty, the lab
	// tries $NODEINIT_IMAGE, ./dist, and ../dist from Binary.
	Image string
	// Overlay is a folder that is laid over the root of container machines at
	// each power-on. If it is empty, $NODEINIT_LAB_OVERLAY is used.
	Overlay string
	// Set changes the lab's seed, as in Seed.
	Set []string
	// Uplink adds NAT through the host, and upstream DNS.
	Uplink bool
	// NoDNS makes DHCP name no DNS server.
	NoDNS bool
	// NoGateway makes DHCP name no router.
	NoGateway bool
}

// Up makes a lab and its first machines, whose number is the seed's
// initialNodes. It does not wait for the cluster. If it fails, nothing is left.
func Up(ctx context.Context, options Options, machines ...Machine) (*Lab, error) {
	l, err := newLab(options.Name, options.Binary)
	if err != nil {
		return nil, err
	}
	if len(machines) == 0 {
		return nil, invalid("a lab needs at least one machine")
	}
	userData, err := newUserData(l.name, len(machines), options.Set)
	if err != nil {
		return nil, err
	}
	r := record{ID: strings.ToLower(rand.Text()[:7]), NoDNS: options.NoDNS, NoGateway: options.NoGateway}
	plans, err := planMachines(r, userData, machines)
	if err != nil {
		return nil, err
	}
	image, err := l.checkHost(options, &r, plans)
	if err != nil {
		return nil, err
	}

	if err := l.makeDir(); err != nil {
		return nil, err
	}
	unlock, err := l.lock(ctx)
	if err != nil {
		return nil, errors.Join(err, os.Remove(l.dir))
	}
	defer unlock()
	err = l.start(ctx, &r, image, userData)
	if err == nil && options.Uplink {
		err = l.network().AddUplink(ctx, r.ID)
	}
	if err == nil {
		err = l.makeMachines(ctx, &r, plans)
	}
	if err != nil {
		return nil, errors.Join(err, l.remove(context.WithoutCancel(ctx)))
	}
	return l, nil
}

// checkHost finds everything that the lab needs from the host, and returns the image.
func (l *Lab) checkHost(options Options, r *record, plans []machinePlan) (string, error) {
	if err := requireRoot(); err != nil {
		return "", err
	}
	image, err := l.findImage(options.Image)
	if err != nil {
		return "", err
	}
	if _, err := disk.ReadLayout(image); err != nil {
		return "", err
	}
	r.ImageDir = filepath.Dir(image)
	if overlay := cmp.Or(options.Overlay, os.Getenv("NODEINIT_LAB_OVERLAY")); overlay != "" {
		if info, err := os.Stat(overlay); err != nil || !info.IsDir() {
			return "", invalid("the overlay %s is not a folder", overlay)
		}
		if r.Overlay, err = filepath.Abs(overlay); err != nil {
			return "", err
		}
	}
	programs := []proc.Program{lan.Dnsmasq, cp}
	if options.Uplink {
		programs = append(programs, lan.Nft)
		if r.Upstream, err = lan.UpstreamDNS(); err != nil {
			return "", err
		}
	}
	return image, errors.Join(proc.Require(programs...), l.checkMachines(*r, plans))
}

func (l *Lab) makeDir() error {
	for {
		if err := os.MkdirAll(filepath.Dir(l.dir), 0o755); err != nil {
			return err
		}
		err := os.Mkdir(l.dir, 0o700)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("a lab named %q exists; remove it with `nodeinit lab down --name %[1]s`, or give another --name", l.name)
		}
		// The last other lab may just have taken the parent with it.
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}

// start makes everything but the machines.
func (l *Lab) start(ctx context.Context, r *record, image string, userData []byte) error {
	if err := writeSeed(l.SeedDir(), seed.Files{"user-data": userData, "meta-data": []byte("instance-id: " + l.name + "\n")}); err != nil {
		return err
	}
	if err := copyImage(ctx, image, l.image(runtime.GOARCH)); err != nil {
		return err
	}
	layout, err := disk.ReadLayout(l.image(runtime.GOARCH))
	if err != nil {
		return err
	}
	raw, err := os.Open(l.image(runtime.GOARCH))
	if err != nil {
		return err
	}
	defer func() { _ = raw.Close() }()
	root, err := disk.Attach(raw, layout["root-a"])
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	r.RootDevice = root.Name()
	r.API, err = l.network().Start(ctx, l.binary, r.RootDevice)
	return err
}

// Down ends the lab of that name and removes all of it, in whatever state it is.
func Down(ctx context.Context, name string) error {
	l, err := newLab(name, "")
	if err != nil {
		return err
	}
	if err := requireRoot(); err != nil {
		return err
	}
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return l.remove(ctx)
}

// remove goes by the folders and not by the record, which a failed Up may not have written.
func (l *Lab) remove(ctx context.Context) error {
	entries, err := os.ReadDir(l.path("machines"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var machines []machineRecord
	for _, entry := range entries {
		machines = append(machines, machineRecord{Name: entry.Name(), Kind: Container}, machineRecord{Name: entry.Name(), Kind: QEMU})
	}
	if err := each(machines, func(m machineRecord) error { return l.driver(record{}, m).Off(ctx) }); err != nil {
		// The records stay, so that another try can finish the job.
		return err
	}
	if err := l.network().Stop(ctx); err != nil {
		return err
	}
	if err := os.RemoveAll(l.dir); err != nil {
		return err
	}
	if os.Getenv("NODEINIT_LAB_DIR") == "" {
		_ = os.Remove(filepath.Dir(l.dir)) // It fails while it holds another lab.
	}
	return nil
}
