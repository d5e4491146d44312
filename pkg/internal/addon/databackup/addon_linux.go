package databackup

import (
	"net/http"
	"os"
	"path/filepath"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Addon declares it. It is listed after storage, whose volumes it reads.
var Addon = addon.Addon{OnNode: onNode, OnControlPlane: onControlPlane}

func onNode(n *addon.Node) addon.Parts {
	_ = os.RemoveAll(jobsDir) // What a crash has left there does no harm.
	own := node{home: filepath.Dir(n.Dir), volumes: n.Volumes, images: n.Images}
	return addon.Parts{Routes: map[string]http.Handler{
		"POST " + wire.RouteRestic:   rpc.Job(n.Keys, own.work),
		"GET " + wire.RouteRoom:      rpc.FullOnly(n.Keys, rpc.Query(n.Keys, own.room)),
		wire.RouteCopies + "{disk}/": rpc.FullOnly(n.Keys, own),
	}}
}

func onControlPlane(plane *addon.ControlPlane) addon.Parts {
	c := &coordinator{ControlPlane: plane, busy: map[[2]string]chan struct{}{}}
	s := &scheduler{coordinator: c, failing: plane.Board.Reporter(), old: plane.Board.Reporter()}
	return addon.Parts{Leader: leader.Hooks{Duty: s.lead}, Describe: s.describe, Metrics: s.metrics, Routes: map[string]http.Handler{
		"GET " + wire.RouteBackups:      rpc.FullOnly(plane.Keys, rpc.Query(plane.Keys, c.list)),
		"GET " + wire.RouteBucketFile:   rpc.FullOnly(plane.Keys, rpc.Stream(c.bucketFile)),
		"POST " + wire.RouteSaveData:    rpc.Job(plane.Keys, c.saveToFile),
		"POST " + wire.RouteRestoreData: rpc.Job(plane.Keys, c.restore),
		"POST " + wire.RouteFetchCopy:   rpc.Job(plane.Keys, c.fetch),
	}}
}
