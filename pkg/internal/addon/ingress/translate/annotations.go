package translate

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

// policy is what an Ingress's annotations for other controllers come to.
type policy struct {
	allow, deny []netip.Prefix
	toHTTPS     *bool
	protocol    *routes.Protocol
	// closing restrict access in a way that we cannot, and closesHost is true if one of them does so for the whole host.
	closing, ignored []string
	closesHost       bool
	// patterns is true if ingress-nginx would take its paths for regular expressions.
	patterns, certManager bool
}

func (p policy) restricts() bool { return len(p.closing)+len(p.allow)+len(p.deny) > 0 }

var (
	foreign = regexp.MustCompile(`^((nginx|traefik)\.)?ingress\.kubernetes\.io/|^nginx\.(org|com)/|^traefik\.frontend\.`)
	// A snippet or a middleware can be anything.
	restricting = regexp.MustCompile(`(?i)auth|snippet|middleware|modsecurity|owasp|satisfy|jwt|policies|(white|allow|black|deny)-?list|tls\.options|entrypoints|internal`)
	forTheHost  = regexp.MustCompile(`auth-tls|server-snippet|tls\.options`)
	// needless ask for what holds anyway, or tune what has no limit here.
	needless = regexp.MustCompile(`body-size$|timeout$|buffer|^enable-global-auth$|^limit-(white|allow)list$|^proxy-http-version$|^websocket|^service-upstream$|^router\.tls$`)

	protocols = map[string]routes.Protocol{"HTTP": routes.HTTP, "HTTPS": routes.HTTPS, "GRPC": routes.H2C, "GRPCS": routes.HTTPS}
)

func policyOf(annotations map[string]string) (p policy) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		p.certManager = p.certManager || strings.HasPrefix(key, "cert-manager.io/") || key == "kubernetes.io/tls-acme"
		p.patterns = p.patterns || strings.HasSuffix(key, "/use-regex") || strings.HasSuffix(key, "/rewrite-target") || strings.HasSuffix(key, "/router.pathmatcher")
		prefix, value := foreign.FindString(key), strings.TrimSpace(annotations[key])
		switch name := strings.TrimPrefix(key, prefix); {
		case prefix == "", value == "", p.honour(name, value), needless.MatchString(name):
		case restricting.MatchString(name) && value != "false":
			p.closing, p.closesHost = append(p.closing, key), p.closesHost || forTheHost.MatchString(name)
		default:
			p.ignored = append(p.ignored, key)
		}
	}
	return p
}

func (p *policy) honour(name, value string) (understood bool) {
	switch name {
	case "whitelist-source-range", "allowlist-source-range":
		// Of two lists, neither is known to be the one that was meant.
		if understood = p.allow == nil; understood {
			p.allow, understood = networks(value)
		}
	case "denylist-source-range":
		p.deny, understood = networks(value)
	case "ssl-redirect", "force-ssl-redirect":
		if understood = true; name == "force-ssl-redirect" && value == "true" || name == "ssl-redirect" && value == "false" && p.toHTTPS == nil {
			p.toHTTPS = new(value == "true")
		}
	case "router.entrypoints":
		names := strings.FieldsFunc(value, isSeparator)
		understood = len(names) > 0 && !slices.ContainsFunc(names, func(n string) bool { return n != "web" && n != "websecure" })
		if understood && !slices.Contains(names, "web") {
			p.toHTTPS = new(true)
		}
	case "backend-protocol":
		var protocol routes.Protocol
		if protocol, understood = protocols[strings.ToUpper(value)]; understood {
			p.protocol = &protocol
		}
	}
	return understood
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

func networks(text string) (all []netip.Prefix, ok bool) {
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		network, err := netip.ParsePrefix(word)
		if address, notOne := netip.ParseAddr(word); notOne == nil {
			network = netip.PrefixFrom(address, address.BitLen())
		} else if err != nil {
			return nil, false
		}
		all = append(all, network)
	}
	return all, len(all) > 0
}
