//go:build linux

package main

import (
	"encoding/json"
	"reflect"

	"github.com/containerd/containerd/v2/plugins"
	"github.com/containerd/plugin"
	"github.com/containerd/plugin/registry"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// adjustCRI puts pulls and confinement between the kubelet and upstream's services.
// containerd has no hook for that, so this replaces two exported fields of a type that it does not export.
// If a new containerd has moved them, this panics, which is better than running without.
func adjustCRI() {
	registry.Register(&plugin.Registration{
		Type: "internal.nodeinit.v1", ID: "cri", Requires: []plugin.Type{plugins.GRPCPlugin},
		InitFn: func(ic *plugin.InitContext) (any, error) {
			server, err := ic.GetByID(plugins.GRPCPlugin, "cri")
			if err != nil {
				return nil, err
			}
			images, err := ic.GetByID(plugins.CRIServicePlugin, "images")
			if err != nil {
				return nil, err
			}
			fields := reflect.Indirect(reflect.ValueOf(server))
			runtimeService := fields.FieldByName("RuntimeServiceServer").Addr().Interface().(*cri.RuntimeServiceServer)
			imageService := fields.FieldByName("ImageServiceServer").Addr().Interface().(*cri.ImageServiceServer)
			p := &pulls{ImageServiceServer: *imageService, puller: images.(puller), socket: prefetchSocket}
			*runtimeService, *imageService = confinement{*runtimeService}, p

			config, err := json.Marshal(ic.Plugins().Get(plugins.CRIServicePlugin, "images").Config)
			if err != nil {
				return nil, err
			}
			return p, json.Unmarshal(config, &p.config)
		},
	})
}
