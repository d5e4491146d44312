//go:build linux

package main

import (
	"cmp"
	"context"

	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/distribution/reference"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// puller is the part of upstream's image service that takes a login for each host.
type puller interface {
	PullImage(ctx context.Context, image string, login func(host string) (string, string, error), pod *cri.PodSandboxConfig, handler string) (string, error)
	// UpdateImage has it read an image that was stored behind its back.
	UpdateImage(ctx context.Context, name string) error
}

// pulls asks the other nodes first. It offers a pod's pull secret only to the registry that the image names.
// Upstream offers it to every host that asks: a mirror, or where a redirect leads.
type pulls struct {
	cri.ImageServiceServer
	puller puller
	socket string
	// config is the part of the image service's that has the seed's logins, by host.
	config struct {
		Registry struct {
			Configs map[string]struct {
				Auth struct{ Username, Password string }
			}
		}
	}
}

func (p *pulls) PullImage(ctx context.Context, r *cri.PullImageRequest) (*cri.PullImageResponse, error) {
	secret, image := r.GetAuth(), r.GetImage()
	name, err := reference.ParseDockerRef(image.GetImage())
	if err != nil {
		return nil, err
	}
	whole, release, err := prefetch(ctx, p.socket, r)
	defer release()
	if err != nil {
		return nil, err
	}
	if whole && p.puller.UpdateImage(ctx, name.String()) == nil {
		if status, _ := p.ImageStatus(ctx, &cri.ImageStatusRequest{Image: image}); status.GetImage() != nil { // Otherwise the pull says what is wrong.
			return &cri.PullImageResponse{ImageRef: status.GetImage().GetId()}, nil
		}
	}
	if secret == nil {
		return p.ImageServiceServer.PullImage(ctx, r)
	}
	registry, err := docker.DefaultHost(reference.Domain(name))
	if err != nil {
		return nil, err
	}
	login := func(host string) (string, string, error) {
		if host == registry {
			return secret.GetUsername(), cmp.Or(secret.GetPassword(), secret.GetIdentityToken()), nil
		}
		own := p.config.Registry.Configs[host].Auth
		return own.Username, own.Password, nil
	}
	id, err := p.puller.PullImage(ctx, image.GetImage(), login, r.GetSandboxConfig(), image.GetRuntimeHandler())
	if err != nil {
		return nil, err
	}
	return &cri.PullImageResponse{ImageRef: id}, nil
}
