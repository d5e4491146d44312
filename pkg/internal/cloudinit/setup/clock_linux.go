package setup

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/renameio/v2"
)

func (s system) setTimezone(zone string) error {
	if zone == "" && s.done.Timezone {
		_, err := s.drop("etc/localtime") // That leaves UTC.
		s.done.Timezone = err != nil
		return err
	}
	if s.done.Timezone = zone != ""; zone == "" {
		return nil
	}
	file := "/usr/share/zoneinfo/" + zone
	if !s.has(file) {
		return fmt.Errorf("the image does not know %s", zone)
	}
	return renameio.Symlink(".."+file, s.path("etc/localtime"))
}

func (s system) setNTP(ctx context.Context, servers []string) error {
	const name = "run/systemd/timesyncd.conf.d/50-seed.conf"
	var changed bool
	var err error
	if len(servers) == 0 {
		changed, err = s.drop(name)
	} else {
		// Servers that were chosen replace Debian's pool, even while they do not answer.
		changed, err = s.put(name, fmt.Appendf(nil, "[Time]\nNTP=%s\nFallbackNTP=\n", strings.Join(servers, " ")), 0o644)
	}
	if err != nil || !changed {
		return err
	}
	return s.run(ctx, "systemctl", "--no-block", "try-restart", "systemd-timesyncd.service")
}
