package lab

import (
	"regexp"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/vm"
)

// QEMU cuts a longer serial number off.
var serialForm = regexp.MustCompile(`^[A-Za-z0-9-]{1,20}$`)

// SecondDisk returns the path of a raw file that a VM gets at power-on, as a further disk with that serial number.
// The caller makes the file, and takes it away to unplug the disk. A reflash leaves it alone.
func (l *Lab) SecondDisk(name, serial string) (string, error) {
	r, err := l.load()
	if err != nil {
		return "", err
	}
	found, err := r.find(name)
	if err != nil {
		return "", err
	}
	machine, isVM := l.driver(r, found[0]).(vm.Machine)
	if !isVM || !serialForm.MatchString(serial) {
		return "", invalid("a second disk needs a VM, and a serial number of up to 20 letters, digits and hyphens")
	}
	return machine.SecondDisk(serial), nil
}
