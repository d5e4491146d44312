package node

import (
	"context"
	"log/slog"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/follower"
	"github.com/nodeinit/nodeinit/pkg/internal/backup"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/recovery"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/edge/tunnel"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/localmember"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/maintenance"
	"github.com/nodeinit/nodeinit/pkg/internal/images"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/join/activeseed"
	"github.com/nodeinit/nodeinit/pkg/internal/join/checkin"
	"github.com/nodeinit/nodeinit/pkg/internal/join/founder"
	"github.com/nodeinit/nodeinit/pkg/internal/join/peers"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/journal"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/pressure"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/upkeep"
	"github.com/nodeinit/nodeinit/pkg/internal/management"
	"github.com/nodeinit/nodeinit/pkg/internal/net/apiproxy"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/net/firewall"
	"github.com/nodeinit/nodeinit/pkg/internal/net/landns"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/net/vip"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop/reboot"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/role/controlplane"
	"github.com/nodeinit/nodeinit/pkg/internal/role/vipholder"
	"github.com/nodeinit/nodeinit/pkg/internal/role/worker"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
	"github.com/nodeinit/nodeinit/pkg/internal/status/notice"
	"github.com/nodeinit/nodeinit/pkg/internal/status/report"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/auditlog"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/nodekeys"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/updater"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// daemon is what the parts share. A part is given a cell only to write it, and else a view.
type daemon struct {
	version string
	bootID  string
	// card is the machine's own seed. seed is what the node started with, and counts only for what takes a reboot to change.
	card, seed *seed.Seed
	configured configured
	// follower is nil on a node that follows no cluster's configuration. checks are what holds its trials back.
	follower *follower.Follower
	checks   []follower.Check
	memory   datadir.Memory
	removal  datadir.Removal
	// removalHealth is set if there is a removal.
	removalHealth *health.Reporter
	// tokens are those that the daemon started with. keeper writes keys from then on.
	tokens   datadir.Tokens
	keeper   *nodekeys.Keeper
	keys     *pki.Keyring
	client   *rpc.Client
	clock    checkin.Clock
	slowness cluster.Slowness
	board    health.Board
	units    units.Manager
	library  images.Library
	disk     slots.Disk
	slots    cluster.Slots

	report report.Assembler
	// self is the view of report.
	self watch.View[wire.Report]

	clusterName      watch.Value[string]
	link             watch.Value[network.Link]
	assignment       watch.Value[wire.Assignment]
	contact          watch.Value[wire.Contact]
	surroundings     watch.Value[wire.Surroundings]
	hints            watch.Value[[]discovery.Hint]
	readyServers     watch.Value[[]netip.AddrPort]
	etcd             watch.Value[datastore.Status]
	node             watch.Value[component.Node]
	reached          watch.Value[bool]
	dataChecked      watch.Value[bool]
	serviceAddresses watch.Value[[]netip.Addr]
	strangers        watch.Value[[]netip.Addr]
	// sources become metrics once all parts are wired.
	sources []metrics.Source
	metrics atomic.Pointer[[]metrics.Source]
}

// statusOutputs returns the parts that say how the node is doing. They need neither a seed nor an address.
func (d *daemon) statusOutputs() []runner {
	var current watch.Value[notice.Notice]
	return []runner{
		&units.Notifier{Board: &d.board, Self: d.self},
		&notice.Composer{Board: &d.board, Link: &d.link, Self: d.self, Notice: &current},
		&landns.Server{Link: &d.link},
		&notice.Console{Notice: &current},
		&notice.StatusFile{Notice: &current, Store: notice.StoreOnBootDisk},
		&notice.Distress{Notice: &current, Cluster: &d.clusterName},
		&metrics.Server{
			Version: d.version, Board: &d.board, Self: d.self, Assignment: &d.assignment, Contact: &d.contact, Sources: &d.metrics,
			DiskSpace: func() (uint64, uint64, error) { return host.DiskSpace(string(home)) },
		},
	}
}

// wire reads the node's memory and returns the parts that need it.
func (d *daemon) wire(hardware cluster.Hardware) ([]runner, error) {
	var err error
	if d.removal == (datadir.Removal{}) { // A removed node has read them before it erased them.
		if d.tokens, err = home.WakeTokens(d.seed.Config); err != nil {
			return nil, err
		}
	}
	if d.keys, err = pki.KeyringOf(d.seed.Config.Cluster, d.tokens.Tokens); err != nil {
		return nil, err
	}
	if d.memory, err = home.Wake(hardware); err != nil {
		return nil, err
	}
	if d.client, err = rpc.NewClient(d.keys, d.memory.Identity.Key, nil); err != nil {
		return nil, err
	}
	d.client.Author = "node"
	if d.slowness = host.MeasureSlowness(); d.slowness > 1 {
		slog.Info("this machine is slow, and waits longer for answers", "factor", int(d.slowness))
	}
	abilities := host.Detect()
	if d.clock.Synced = host.ClockSynced; abilities.SetClock {
		d.clock.Step = host.StepClock
	}
	d.assignment.Set(d.memory.Membership.Assignment)
	d.report.Wake(d.measure(hardware), d.link.Get(), d.slots, d.memory)
	if err := d.keepKeys(); err != nil {
		return nil, err
	}

	update := &updater.Updater{
		Disk: d.disk, Uploads: &updater.Uploads{Dir: home.UploadDir(), UpdateSlots: d.report.UpdateSlots, Self: d.self, Assignment: &d.assignment},
		Client: d.client, Units: &d.units, Slowness: d.slowness, UpdateSlots: d.report.UpdateSlots,
		Self: d.self, Assignment: &d.assignment, Contact: &d.contact, Etcd: &d.etcd, Health: d.board.Reporter(),
	}
	parts := slices.Concat(d.membership(), d.worker(abilities), []runner{update, d.keeper})
	server := &management.Server{
		Keys: d.keys, Key: d.memory.Identity.Key, Audit: auditlog.Dir, Client: d.client, Leader: &leader.Leader{}, Images: &d.library, Updater: update,
		Journal: journal.Reader{Redactor: d.units.Redactor},
		Self:    d.self, Assignment: &d.assignment, Contact: &d.contact, Surroundings: &d.surroundings, Reached: &d.reached,
	}
	forAddons := &addon.Node{
		Dir: home.NodeDir(), Version: d.version, Config: &d.configured.config, Keys: d.keys, Client: d.client, Units: &d.units, Board: &d.board, Images: &d.library,
		Self: d.self, Link: &d.link, Assignment: &d.assignment, Contact: &d.contact, Kubernetes: &d.node,
		ServiceAddresses: &d.serviceAddresses, DataChecked: &d.dataChecked, SetVolumes: d.report.SetVolumes, SetWitness: d.report.SetWitness,
	}
	parts = append(parts, d.plugIntoNode(forAddons, server)...)
	if d.keys.IsFull() {
		more, err := d.controlPlane(server, forAddons)
		if err != nil {
			return nil, err
		}
		parts = append(parts, more...)
	}
	d.metrics.Store(&d.sources)
	if d.follower != nil {
		d.follower.Connect(follower.Link{Leader: follower.Remote{Client: d.client}, Checks: d.checks, Slowness: d.slowness})
	}
	return append(parts, server), nil
}

// measure returns what the node says of its machine.
func (d *daemon) measure(hardware cluster.Hardware) report.Machine {
	config, id := d.configured.config.Get(), d.memory.Identity.ID()
	fitness, err := host.MeasureFitness(home.NodeDir())
	if err != nil {
		slog.Warn("cannot measure the disk", "error", err)
	}
	fitness.Role, fitness.Zone, fitness.Wired = cluster.Role(config.Role), config.Zone, d.link.Get().Wired
	return report.Machine{
		ID: id, Hostname: activeseed.AskedHostname(d.seed.Hostname, id, d.memory.Membership.Assignment), Name: cluster.FirstName(d.seed.Hostname, id),
		Arch: runtime.GOARCH, Version: d.version, Boot: d.bootID, Hardware: hardware, Fitness: fitness, InitialNodes: config.InitialNodes,
	}
}

// membership returns the parts that find the cluster and stay in touch with it.
func (d *daemon) membership() []runner {
	var (
		standing  watch.Value[discovery.Standing]
		bootstrap watch.Value[[]netip.Addr]
	)
	config, finding := d.seed.Config, d.board.Reporter()
	var finder runner = rekeyed{d.keys, func(keys [][]byte) runner {
		return &discovery.Service{
			Cluster: config.Cluster, Keys: keys, ID: d.memory.Identity.ID(), FullToken: d.keys.IsFull(), Assignment: &d.assignment,
			Link: &d.link, Standing: &standing, Contacts: func(context.Context) []netip.Addr { return bootstrap.Get() },
			Hints: &d.hints, Strangers: &d.strangers, Health: finding,
		}
	}}
	// Gossip would have others dial an edge node. It is found by its tunnel instead.
	if d.self.Get().Fitness.Role == cluster.RoleEdge {
		finder = &tunnel.Agent{Client: d.client, Contact: &d.contact}
	}
	return []runner{
		finder,
		&report.Follower{Assembler: &d.report, Board: &d.board, Link: &d.link, ReadyServers: &d.readyServers, Standing: &standing},
		&upkeep.Upkeep{
			FQDN: &d.configured.fqdn, Self: d.self, Assignment: &d.assignment,
			Memory: d.board.Reporter(), Name: d.board.Reporter(), SetClockSynced: d.report.SetClockSynced,
		},
		&activeseed.SeedMonitor{
			Home: home, Seed: d.card, Config: &d.configured.config, Self: d.self, Assignment: &d.assignment, Contact: &d.contact, Board: &d.board,
		},
		&peers.BootstrapAddresses{Config: &d.configured.config, Assignment: &d.assignment, Contact: &d.contact, Addresses: &bootstrap},
		&peers.PeerWatcher{
			Client: d.client, Slowness: d.slowness, Self: d.self, Assignment: &d.assignment, Contact: &d.contact,
			Hints: &d.hints, BootstrapAddresses: &bootstrap, Surroundings: &d.surroundings,
		},
		&peers.Neighbours{Cluster: config.Cluster, Self: d.self, Surroundings: &d.surroundings, Strangers: &d.strangers, Health: d.board.Reporter()},
		&checkin.Joiner{
			Home: home, Seed: d.card.Config, Keys: d.keys, Client: d.client, Clock: &d.clock, Slowness: d.slowness, Membership: d.memory.Membership, Removal: d.removal,
			Self: d.self, Surroundings: &d.surroundings, Assignment: &d.assignment, Contact: &d.contact, Health: d.board.Reporter(), RemovalHealth: d.removalHealth,
			SetAssignment: d.report.SetAssignment,
		},
		&reboot.Rebooter{Units: &d.units, Self: d.self, Boot: d.bootID, Assignment: &d.assignment},
		&checkin.Relocation{
			Home: home, Identity: d.memory.Identity, SetMoved: d.report.SetMoved, Self: d.self, Assignment: &d.assignment,
			Contact: &d.contact, Surroundings: &d.surroundings, Health: d.board.Reporter(),
		},
	}
}

// worker returns the parts that run pods.
func (d *daemon) worker(abilities host.Abilities) []runner {
	var (
		imported watch.Value[bool]
		target   watch.Value[apiproxy.Target]
		holdings watch.Value[platform.Holdings]
	)
	d.library = images.Library{Socket: component.ContainerdSocket, Dir: string(home), Registry: d.configured.registry, Holdings: &holdings}
	ofAddons, _ := addonUnits()
	pods := &worker.Worker{
		Dir: home.NodeDir(), Config: &d.configured.config, Abilities: abilities, Slowness: d.slowness, Client: d.client, Units: &d.units,
		Link: &d.link, Self: d.self, Assignment: &d.assignment, Contact: &d.contact, Imported: &imported, DataChecked: &d.dataChecked, AddonUnits: ofAddons,
		Probes: &worker.LocalProbes{}, SetReady: d.report.SetReady, SetIssuer: d.report.SetIssuer,
		Holdings: &holdings, Target: &target, ReadyServers: &d.readyServers, Node: &d.node, Health: d.board.Reporter(),
		Limiter: &pressure.Limiter{Dir: home.NodeDir(), Units: &d.units, Health: d.board.Reporter()},
	}
	d.checks = []follower.Check{pods.ActedOn}
	return []runner{
		&d.library,
		&firewall.Firewall{Dir: units.RunDir, Link: &d.link, Assignment: &d.assignment, Node: &d.node, InLine: &d.serviceAddresses, Health: d.board.Reporter()},
		&pressure.DiskGuard{SpareDir: string(home) + "/spare", BackupDir: home.BackupDir(), Node: &d.node, Health: d.board.Reporter()},
		&images.Preloader{Library: &d.library, Config: &d.configured.config, Imported: &imported, Health: d.board.Reporter()},
		&images.Importer{Socket: component.ContainerdSocket, Dir: imagesDir, Imported: &imported, Health: d.board.Reporter()},
		&apiproxy.Balancer{Listen: netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), cluster.BalancerPort), Slowness: d.slowness, Target: &target, Ready: &d.readyServers},
		pods,
	}
}

// controlPlane returns the parts that take the full token. They idle on a node outside etcd.
func (d *daemon) controlPlane(server *management.Server, forAddons *addon.Node) ([]runner, error) {
	key := d.memory.Identity.Key
	store, err := datastore.NewClient(d.keys, key)
	if err != nil {
		return nil, err
	}
	var (
		stale         watch.Value[localmember.StaleMember]
		defragmenting watch.Value[bool]
		admin         watch.Value[kube.Access]
		foundingToken watch.Value[string]
	)
	member := &localmember.MemberController{
		Dir: home.NodeDir(), Keys: d.keys, Key: key, Units: &d.units, SetLocalMember: d.report.SetLocalMember, Self: d.self, Assignment: &d.assignment,
		Contact: &d.contact, Surroundings: &d.surroundings, Etcd: &d.etcd, Stale: &stale, Defragmenting: &defragmenting, Health: d.board.Reporter(),
		Clients: controlplane.Units,
	}
	if err := member.Load(); err != nil {
		return nil, err
	}
	server.Leader = &leader.Leader{
		ClusterName: d.seed.Config.Cluster, Keys: d.keys, Store: store, Connect: leader.Connect, FollowClock: d.clock.Follow, SetLeads: d.report.SetLeads,
		FirstSettings: func() cluster.Settings { return activeseed.FirstSettings(d.seed.Config, d.link.Get().Networks) },
		Self:          d.self, Etcd: &d.etcd, Surroundings: &d.surroundings, Stale: &stale,
		Health: d.board.Reporter(), StepHealth: d.board.Reporter(), DataHealth: d.board.Reporter(), RolloutHealth: d.board.Reporter(),
	}
	founder := &founder.Founder{Home: home, SetFounding: d.report.SetFounding, Seed: d.seed.Config, Self: d.self, Link: &d.link, Surroundings: &d.surroundings, Health: d.board.Reporter()}
	server.Recovery = &recovery.Recovery{
		ClusterName: d.seed.Config.Cluster, Keys: d.keys, Store: store, LocalMember: member, ReleasePledge: founder.Release,
		Self: d.self, Contact: &d.contact, Etcd: &d.etcd,
	}
	backups := &backup.ClusterScheduler{
		Dir: home.BackupDir(), Config: &d.configured.config, Take: server.Recovery.Backup, Self: d.self, Etcd: &d.etcd, Health: d.board.Reporter(),
	}
	server.Leader.KeepBackup, d.sources = backups.KeepOne, append(d.sources, backups.Metrics)
	var session kube.Session
	components := &controlplane.Components{
		Connect: func(access kube.Access) (controlplane.API, error) { return session.Client(access) }, Hostname: os.Hostname,
		Surroundings: &d.surroundings, ReadyServers: &d.readyServers,
		Keys: d.keys, Key: key, Store: store, Config: &d.configured.config, Units: &d.units,
		RunDir: units.RunDir, Issue: component.Issue, EtcdKeys: member.Keyed(),
		Self: d.self, Assignment: &d.assignment, Contact: &d.contact, Etcd: &d.etcd, Admin: &admin, FoundingToken: &foundingToken, Health: d.board.Reporter(),
	}
	d.checks = append(d.checks, components.ActedOn)
	d.keeper.RunsWith = []func(pki.Standing) bool{member.RunsWith, components.RunsWith}
	d.guardAccess(server, store)
	d.coordinate(server, store)
	ofAddons := d.plugIntoControlPlane(&addon.ControlPlane{
		Node: forAddons, Store: store, Leader: server.Leader, Admin: &admin, FoundingToken: &foundingToken, SharedImages: new(watch.Value[[]wire.SharedImage]),
		Status: server.LeaderStatus, Hints: &d.hints, ReadyServers: &d.readyServers,
	}, server, components)
	return append(ofAddons,
		member,
		founder,
		server.Leader,
		&maintenance.EtcdMaintenance{
			Dir: home.NodeDir(), Store: store, Self: d.self, Assignment: &d.assignment, Surroundings: &d.surroundings,
			Defragmenting: &defragmenting, Disk: d.board.Reporter(), Space: d.board.Reporter(),
		},
		backups,
		&localmember.Monitor{Store: store, Self: d.self, FollowNews: datastore.FollowNews, Etcd: &d.etcd},
		components,
		&tunnel.Gateway{Client: d.client, Self: d.self, Contact: &d.contact, Health: d.board.Reporter()},
		&vipholder.VIPController{
			Store: store, LeaseOn: func(address vip.Address) vipholder.Lease { return address },
			Link: &d.link, SetVIP: d.report.SetVIP, Self: d.self, Assignment: &d.assignment,
			Surroundings: &d.surroundings, Etcd: &d.etcd, Health: d.board.Reporter(),
		},
	), nil
}
