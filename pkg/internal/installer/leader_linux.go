package installer

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"golang.org/x/crypto/nacl/box"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	knockPeriod = 2 * time.Second
	// lostAfter outlasts a switch that holds a port back.
	lostAfter = 3 * time.Minute
)

// leader is the node that the machine has booted from.
type leader struct {
	url     string
	knock   watch.Value[wire.Knock]
	private *[32]byte
}

func newLeader(server string) *leader {
	public, private, _ := box.GenerateKey(rand.Reader) // That reader never fails.
	l := &leader{url: "http://" + server + wire.PathKnock, private: private}
	l.knock.Set(wire.Knock{Key: *public})
	return l
}

// fetchSeed keeps the leader told of the notes from then on.
func (l *leader) fetchSeed(ctx context.Context) (files seed.Files, _ error) {
	knock := l.knock.Get()
	for began := time.Now(); watch.Wait(ctx, knockPeriod); {
		answer, err := l.ask(ctx)
		if answer.Seed == nil && time.Since(began) > lostAfter {
			return nil, errors.Join(errors.New("the cluster has given no seed, so the machine reboots; approve it again"), err)
		} else if answer.Seed == nil {
			continue
		}
		opened, sound := box.OpenAnonymous(nil, answer.Seed, &knock.Key, l.private)
		if !sound {
			return nil, errors.New("the seed was altered on its way, so the machine reboots")
		}
		l.note("It has its seed.")
		go func() {
			for watch.Wait(ctx, knockPeriod) {
				l.tell(ctx)
			}
		}()
		err = json.Unmarshal(opened, &files)
		return files, err
	}
	return nil, ctx.Err()
}

func (l *leader) note(text string) { l.knock.Update(func(k *wire.Knock) { k.Note = text }) }

// tell is only for `nodeinit status`, and the installation goes on without.
func (l *leader) tell(ctx context.Context) { _, _ = l.ask(ctx) }

func (l *leader) ask(ctx context.Context) (answer wire.KnockAnswer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, _ := json.Marshal(l.knock.Get()) // It has only plain fields.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return answer, errors.New(response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
