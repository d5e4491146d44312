package netboot

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

const (
	pxeClient  = "PXEClient"
	ipxeScript = "boot.ipxe"
)

func httpAddress(own netip.Addr) string { return netip.AddrPortFrom(own, cluster.NetbootPort).String() }

// isLocal is false of a relayed client, which is on another LAN.
func isLocal(request *dhcpv4.DHCPv4) bool {
	return request.OpCode == dhcpv4.OpcodeBootRequest && len(request.ClientHWAddr) == 6 && request.GatewayIPAddr.IsUnspecified()
}

// isFirmware is true also of a way to boot that is not served.
func isFirmware(request *dhcpv4.DHCPv4) bool { return len(request.ClientArch()) > 0 }

// bootFile returns what a client starts with. It is empty for one that has no image, or that is not booting.
func bootFile(request *dhcpv4.DHCPv4, own netip.Addr) (arch, file string) {
	kinds := request.ClientArch()
	if !strings.HasPrefix(request.ClassIdentifier(), pxeClient) || len(kinds) == 0 {
		return "", ""
	}
	switch kinds[0] {
	case iana.EFI_X86_64, iana.EFI_BC:
		return "amd64", "shimx64.efi"
	case iana.EFI_ARM64:
		return "arm64", "shimaa64.efi"
	case iana.INTEL_X86PC:
		if slices.Contains(request.UserClass(), "iPXE") {
			return "amd64", "http://" + httpAddress(own) + "/" + ipxeScript
		}
		return "amd64", "undionly.kpxe"
	default:
		return "", ""
	}
}

// proxyReply names a file and its server, and no address for the client: that is left to the LAN's DHCP server.
func proxyReply(request *dhcpv4.DHCPv4, kind dhcpv4.MessageType, own netip.Addr, file string) (*dhcpv4.DHCPv4, error) {
	server := net.IP(own.AsSlice())
	return dhcpv4.NewReplyFromRequest(request,
		dhcpv4.WithMessageType(kind), dhcpv4.WithServerIP(server), dhcpv4.WithClientIP(request.ClientIPAddr),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(server)), dhcpv4.WithOption(dhcpv4.OptClassIdentifier(pxeClient)),
		dhcpv4.WithOptionCopied(request, dhcpv4.OptionClientMachineIdentifier),
		func(reply *dhcpv4.DHCPv4) { reply.BootFileName = file })
}
