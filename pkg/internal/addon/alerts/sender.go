package alerts

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

// sendTimeout bounds one call. The next leader waits longer than that, for the last one's to end.
const sendTimeout = 12 * time.Second

// outlet is the world outside.
type outlet interface {
	send(ctx context.Context, m message) error
	beat(ctx context.Context) error
}

// sender calls the seed's URLs. Its errors name only their hosts.
type sender struct{ config watch.View[config.Config] }

// refusal is an answer other than success.
type refusal struct {
	status int
	// retryAfter is the pause that the server has asked for.
	retryAfter time.Duration
}

func (r refusal) Error() string {
	text := fmt.Sprintf("it answers %d %s", r.status, http.StatusText(r.status))
	if r.status/100 == 3 {
		text += ", so give the URL that it leads to"
	}
	return text
}

func (s sender) send(ctx context.Context, m message) error {
	c := s.config.Get()
	request, err := encode(ctx, c.Notify, c.Cluster, m)
	if err != nil {
		return err
	}
	return call(c, request)
}

func (s sender) beat(ctx context.Context) error {
	c := s.config.Get()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(c.Notify.Heartbeat), nil)
	if err != nil {
		return errors.New("notify.heartbeat is no URL")
	}
	return call(c, request)
}

func call(c config.Config, request *http.Request) error {
	transport := outbound.Transport(nil, outbound.ProxyOf(c))
	transport.DisableKeepAlives = true
	// A redirect would turn a POST into a GET that succeeds, and hand the URL to another server as the referrer.
	client := http.Client{Transport: transport, Timeout: sendTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	request.Header.Set("User-Agent", "nodeinit")
	answer, err := client.Do(request)
	if failure, is := errors.AsType[*url.Error](err); is {
		return fmt.Errorf("%s: %w", request.URL.Host, failure.Err)
	} else if err != nil {
		return err
	}
	_ = answer.Body.Close() // It may repeat the URL, so it is not read.
	if answer.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseFloat(answer.Header.Get("Retry-After"), 64) // Without a number, the pause is our own.
	return fmt.Errorf("%s: %w", request.URL.Host, refusal{answer.StatusCode, time.Duration(min(seconds, time.Hour.Seconds()) * float64(time.Second))})
}

func (s sender) test(ctx context.Context, node string) (reached api.AlertTest, err error) {
	notify := s.config.Get().Notify
	if reached.Receiver, reached.Heartbeat = notify.Hosts(); reached == (api.AlertTest{}) {
		return reached, rpc.BadRequest("the cluster has no receiver: put `notify: {url: ...}` into the seed, and run `nodeinit apply`")
	}
	if reached.Receiver != "" {
		m := firing(api.Problem{Condition: api.Condition{Code: "Test", Cause: "somebody has asked for a test, and " + node + " has sent it", Remedy: "Alerts reach you here. There is nothing to do."}}, time.Now())
		m.Status, reached.Format = statusTest, string(notify.Receiver())
		if err := s.send(ctx, m); err != nil {
			return reached, rpc.BadRequest("%s cannot post to %v", node, err)
		}
	}
	if reached.Heartbeat != "" {
		if err := s.beat(ctx); err != nil {
			return reached, rpc.BadRequest("%s cannot call the heartbeat at %v", node, err)
		}
	}
	return reached, nil
}

// pacer spaces the tries at one receiver.
type pacer struct {
	due     time.Time
	backoff wait.Backoff
	// failure is the last try's, and failingSince the time of the first of its run.
	failure      error
	failingSince time.Time
}

func (p *pacer) isDue() bool { return !time.Now().Before(p.due) }

func (p *pacer) note(err error) {
	if err == nil {
		*p = pacer{}
		return
	}
	if p.failure == nil {
		p.failingSince, p.backoff = time.Now(), watch.Backoff(5*time.Second, 2*time.Minute)
	}
	refused, _ := errors.AsType[refusal](err)
	p.failure, p.due = err, time.Now().Add(max(p.backoff.Step(), refused.retryAfter))
}

func (p *pacer) hasFailedFor(patience time.Duration) bool {
	return p.failure != nil && time.Since(p.failingSince) >= patience
}
