package hardware

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"unsafe"

	"golang.org/x/sys/unix"
)

// layout has each struct's size followed by the offsets of its fields.
func layout[P any]() map[string][]uintptr {
	var (
		c createService[P]
		e element[P]
		q queueMessage[P]
		d dequeueMessage[P]
	)
	create, queue, dequeue := ioctls[P]()
	params := unsafe.Offsetof(c.params)
	return map[string][]uintptr{
		"create": {unsafe.Sizeof(c), params + unsafe.Offsetof(c.params.fourcc), params + unsafe.Offsetof(c.params.version), params + unsafe.Offsetof(c.params.minVersion),
			unsafe.Offsetof(c.isOpen), unsafe.Offsetof(c.isVCHI), unsafe.Offsetof(c.handle)},
		"element": {unsafe.Sizeof(e), unsafe.Offsetof(e.data), unsafe.Offsetof(e.size)},
		"queue":   {unsafe.Sizeof(q), unsafe.Offsetof(q.handle), unsafe.Offsetof(q.count), unsafe.Offsetof(q.elements)},
		"dequeue": {unsafe.Sizeof(d), unsafe.Offsetof(d.handle), unsafe.Offsetof(d.blocking), unsafe.Offsetof(d.size), unsafe.Offsetof(d.buffer)},
		"ioctls":  {iocConnect, create, queue, dequeue, iocCloseService},
	}
}

func TestTheLayoutIsTheKernels(t *testing.T) {
	// These are what gcc -m32 and -m64 make of vchiq_ioctl.h in Linux 6.12.
	want := map[uintptr]map[string][]uintptr{
		4: {
			"create": {28, 0, 12, 14, 16, 20, 24}, "element": {8, 0, 4}, "queue": {12, 0, 4, 8}, "dequeue": {16, 0, 4, 8, 12},
			"ioctls": {0xc400, 0xc01cc402, 0x400cc404, 0xc010c408, 0xc40b},
		},
		8: {
			"create": {48, 0, 24, 26, 32, 36, 40}, "element": {16, 0, 8}, "queue": {16, 0, 4, 8}, "dequeue": {24, 0, 4, 8, 16},
			"ioctls": {0xc400, 0xc030c402, 0x4010c404, 0xc018c408, 0xc40b},
		},
	}
	if got := layout[uint32](); !reflect.DeepEqual(got, want[4]) {
		t.Errorf("32 bits: got %#x, want %#x", got, want[4])
	}
	if got, want := layout[unsafe.Pointer](), want[unsafe.Sizeof(uintptr(0))]; !reflect.DeepEqual(got, want) {
		t.Errorf("this machine: got %#x, want %#x", got, want)
	}
}

// echoDriver answers with the command, at the second fetch.
type echoDriver struct {
	// failing is the step that returns err.
	failing string
	err     error

	steps   []string
	message []byte
}

const echoHandle = 0x1007

func (d *echoDriver) step(name string, valid bool) error {
	d.steps = append(d.steps, name)
	switch {
	case !valid:
		return unix.EINVAL
	case name == d.failing:
		return d.err
	}
	return nil
}

func (d *echoDriver) withValue(request uintptr, value uint32) error {
	if request == iocCloseService && value == echoHandle {
		return d.step("close", true)
	}
	return d.step("connect", request == iocConnect)
}

func (d *echoDriver) withPointer(request uintptr, argument unsafe.Pointer) (int, error) {
	switch create, queue, dequeue := ioctls[unsafe.Pointer](); request {
	case create:
		c := (*createService[unsafe.Pointer])(argument)
		c.handle = echoHandle
		return 0, d.step("create", c.params.fourcc == 0x47434d44 && c.params.version == 1 && c.params.minVersion == 1 && c.isOpen == 1 && c.isVCHI == 1)
	case queue:
		q := (*queueMessage[unsafe.Pointer])(argument)
		e := (*element[unsafe.Pointer])(q.elements)
		d.message = slices.Clone(unsafe.Slice((*byte)(e.data), e.size))
		return 0, d.step("queue", q.handle == echoHandle && q.count == 1)
	case dequeue:
		m, again := (*dequeueMessage[unsafe.Pointer])(argument), slices.Contains(d.steps, "dequeue")
		if err := d.step("dequeue", m.handle == echoHandle && m.blocking == 0); err != nil {
			return 0, err
		}
		if !again {
			return 0, unix.EAGAIN
		}
		return copy(unsafe.Slice((*byte)(m.buffer), m.size), d.message), nil
	}
	return 0, unix.ENOTTY
}

func TestAnExchangeEndsAndClosesWhatItOpened(t *testing.T) {
	for _, c := range []struct {
		driver        echoDriver
		steps, answer string
	}{
		{echoDriver{}, "connect create queue dequeue close", "hello\x00"},
		{echoDriver{failing: "connect", err: unix.EIO}, "connect", ""},
		{echoDriver{failing: "create", err: unix.EIO}, "connect create", ""},
		{echoDriver{failing: "queue", err: unix.EIO}, "connect create queue close", ""},
		{echoDriver{failing: "dequeue", err: unix.ENOTCONN}, "connect create queue dequeue close", ""},
		{echoDriver{failing: "dequeue", err: unix.EAGAIN}, "connect create queue dequeue close", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			answer, err := exchange(&c.driver, "hello")
			steps := strings.Join(slices.Compact(c.driver.steps), " ")
			if steps != c.steps || string(answer) != c.answer || (err == nil) != (c.answer != "") {
				t.Errorf("with %v at %q: got %q, %v after %s", c.driver.err, c.driver.failing, answer, err, steps)
			}
		})
	}
}
