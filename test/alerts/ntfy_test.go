//go:build e2e && linux

package alerts

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestNtfyTakesAMessageByAnAccessToken(t *testing.T) {
	const token = "tk_0123456789abcdefghijklmnopqrs"
	ntfy := labtest.Need(t, "NODEINIT_NTFY")
	c := labtest.Up(t, "1")
	c.NameClient("ntfy.example.test")
	password, err := bcrypt.GenerateFromPassword([]byte("pw"), bcrypt.DefaultCost)
	labtest.Must(t, err)
	c.Background(ntfy, "serve", "--listen-http", ":8098", "--auth-file", filepath.Join(t.TempDir(), "users.db"), "--auth-default-access", "deny-all",
		"--auth-users", "me:"+string(password)+":admin", "--auth-tokens", "me:"+token)
	poll := func() (string, error) {
		return c.TryExec(lab.Client, ntfy, "subscribe", "--poll", "--token", token, "http://127.0.0.1:8098/home")
	}
	c.Eventually("ntfy answers", func() error { _, err := poll(); return err })

	_, err = c.TryNodeinit("notify", "test")
	labtest.Fails(t, "a test before there is a receiver", err, "nodeinit apply")
	c.WriteSeed("stranger", "notify: {url: 'http://ntfy.example.test:8098/home'}")
	c.Nodeinit("apply", "--seed", "stranger", "--yes")
	_, err = c.TryNodeinit("notify", "test")
	labtest.Fails(t, "a test without the token", err, "403 Forbidden")

	c.WriteSeed("known", "notify: {url: 'http://:"+token+"@ntfy.example.test:8098/home'}")
	c.Nodeinit("apply", "--seed", "known", "--yes")
	labtest.Contains(t, "the test's output", c.Nodeinit("notify", "test"), "as ntfy")
	published, err := poll()
	labtest.Must(t, err)
	var got struct {
		Title, Message string
		Tags           []string
	}
	labtest.Must(t, json.Unmarshal([]byte(published), &got))
	labtest.Contains(t, "the title", got.Title, ": Test")
	labtest.Contains(t, "the message", got.Message, "n1 has sent it.\nAlerts reach you here.")
	labtest.Equal(t, "the tags", fmt.Sprint(got.Tags), "[bell]")
}
