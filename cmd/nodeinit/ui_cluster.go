//go:build !node

package main

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/dashboard"
	"github.com/nodeinit/nodeinit/pkg/api"
)

// uiCluster answers the dashboard as `doctor`, `volume list` and `backup list` would.
type uiCluster struct {
	// where belongs to Look, of which one runs at a time.
	where  target
	client atomic.Pointer[api.Client]
}

// readSeed keeps the client and its connections, unless a rotation has changed the seed's tokens.
func (u *uiCluster) readSeed() error {
	fresh := u.where
	client, err := fresh.client()
	switch {
	case err != nil:
		return err
	case !fresh.found.Config.Token.IsFull():
		return usageError{errors.New("the dashboard needs the cluster's own seed, and this one has a worker token")}
	case u.where.found == nil || fresh.found.Config.Token != u.where.found.Config.Token || !reflect.DeepEqual(fresh.history, u.where.history):
		u.client.Store(client)
	}
	u.where = fresh
	return nil
}

func (u *uiCluster) Client() dashboard.Client { return u.client.Load() }

func (u *uiCluster) Look(ctx context.Context, known []api.Node) (dashboard.Picture, error) {
	_ = u.readSeed() // It may be half edited, and the last good one still serves.
	survey := u.where.survey(ctx, u.client.Load(), known...)
	return dashboard.Picture{Survey: survey, Problems: problemsOf(survey, examine(ctx, u.where.found.Config.Cluster, survey))}, ctx.Err()
}

// problemsOf adds the findings that are no node's conditions.
func problemsOf(survey api.Survey, d diagnosis) []api.Problem {
	problems := survey.Problems()
	for _, f := range d.Findings {
		i := slices.IndexFunc(survey.Nodes, func(n api.Node) bool { return n.Name == f.Node && n.Address == f.Address })
		p := api.Problem{Key: f.Code + " " + f.Address, Condition: f.Condition}
		switch {
		case !f.Verified:
			p.Nodes = []string{f.subject()}
		case i >= 0 && survey.Nodes[i].Has(f.Code):
			continue
		case i >= 0:
			p.Nodes, p.Planned = []string{f.Node}, true // It is starting.
		}
		problems = append(problems, p)
	}
	return problems
}

func (u *uiCluster) Volumes(ctx context.Context, status api.Status) (volumes dashboard.Volumes, err error) {
	if len(status.Nodes) == 0 {
		return volumes, errors.New("no machine answers")
	}
	c := connection{Client: u.client.Load(), status: status}
	volumes.All, volumes.Unread, err = c.askForVolumes(ctx)
	return volumes, err
}

func (u *uiCluster) Backups(ctx context.Context, status api.Status) (api.Backups, error) {
	host := restoreHost(status, "")
	if host == "" {
		return api.Backups{}, errors.New("no machine answers that keeps backups")
	}
	return u.client.Load().Backups(ctx, host)
}
