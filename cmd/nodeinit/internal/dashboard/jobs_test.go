package dashboard

import (
	"context"
	"fmt"
	"net/url"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhatAFormHoldsNeverBecomesAFlag(t *testing.T) {
	for form, want := range map[string]string{
		"action=reboot&name=--force":                          `["node" "reboot" "--" "--force"]`,
		"action=approve&name=-h&hostname=+a+--yes+&worker=on": `["node" "approve" "--hostname=a --yes" "--worker" "--" "-h"]`,
		"action=backup&name=/etc/passwd":                      `["backup" "--output=file"]`,
		"action=remove&name=a":                                `[]`,
	} {
		values, _ := url.ParseQuery(form)
		if _, args := commandOf(values, "file"); fmt.Sprintf("%q", args) != want {
			t.Errorf("%s: got %q", form, args)
		}
	}
}

func TestOnlyAYesToTheQuestionGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan bool, 9)
		d := New(t.Context(), Options{Cluster: newFake("n", 1), Run: func(ctx context.Context, _ []string, console Console) error {
			time.Sleep(time.Second)
			answers <- console.Confirm(ctx, "Sure?")
			return nil
		}})
		for i, c := range []struct {
			early, late string
			want        bool
		}{{"", "yes", true}, {"", "no", false}, {"", "stop", false}, {"yes", "", false}} {
			post(d, "run", "action=reboot&name=n0")
			post(d, "run", "action=reboot&name=n0")
			if c.early != "" {
				post(d, "answer", fmt.Sprintf("job=%d&answer=%s", i+1, c.early))
			}
			time.Sleep(time.Minute)
			if expect(t, get(d, "progress"), "Sure?"); c.late != "" {
				post(d, "answer", fmt.Sprintf("job=%d&answer=%s", i+1, c.late))
			}
			if d.Wait(); len(answers) != 1 || <-answers != c.want {
				t.Errorf("%+v went otherwise", c)
			}
		}
	})
}
