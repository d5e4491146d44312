package netboot

import (
	"net"
	"net/netip"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

func TestEachFirmwareGetsItsFileAndNoAddress(t *testing.T) {
	own := netip.MustParseAddr("192.0.2.1")
	pxe := func(arch iana.Arch, more ...dhcpv4.Modifier) []dhcpv4.Modifier {
		return append(more, dhcpv4.WithOption(dhcpv4.OptClassIdentifier("PXEClient:Arch:00000")), dhcpv4.WithOption(dhcpv4.OptClientArch(arch)))
	}
	for name, c := range map[string]struct {
		options []dhcpv4.Modifier
		want    string
	}{
		"a laptop":    {},
		"UEFI":        {pxe(iana.EFI_X86_64), "shimx64.efi"},
		"ARM":         {pxe(iana.EFI_ARM64), "shimaa64.efi"},
		"BIOS":        {pxe(iana.INTEL_X86PC), "undionly.kpxe"},
		"iPXE":        {pxe(iana.INTEL_X86PC, dhcpv4.WithUserClass("iPXE", false)), "http://192.0.2.1:9755/boot.ipxe"},
		"32-bit UEFI": {options: pxe(iana.EFI_IA32)},
	} {
		request, err := dhcpv4.NewDiscovery(net.HardwareAddr{2, 0, 0, 0, 0, 0xaa}, c.options...)
		if err != nil {
			t.Fatal(err)
		}
		if relayed, _ := dhcpv4.NewDiscovery(request.ClientHWAddr, dhcpv4.WithGatewayIP(net.IPv4(192, 0, 2, 9))); !isLocal(request) || isLocal(relayed) {
			t.Errorf("%s: its LAN is mistaken", name)
		}
		_, file := bootFile(request, own)
		reply, err := proxyReply(request, dhcpv4.MessageTypeOffer, own, file)
		if err != nil || reply.BootFileName != c.want || !reply.YourIPAddr.IsUnspecified() || reply.ServerIPAddr.String() != own.String() {
			t.Errorf("%s gets %s (%v)", name, reply.Summary(), err)
		}
	}
}
