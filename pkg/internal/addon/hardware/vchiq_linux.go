package hardware

import (
	"errors"
	"fmt"
	"structs"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The arguments of the kernel's vchiq_ioctl.h. P is a pointer, and a parameter so that any machine can test the layout for 32 bits.
type (
	createService[P any] struct {
		_      structs.HostLayout
		params struct {
			fourcc              uint32
			_, _                P
			version, minVersion int16
		}
		isOpen, isVCHI, handle uint32
	}
	element[P any] struct {
		_    structs.HostLayout
		data P
		size uint32
	}
	queueMessage[P any] struct {
		_             structs.HostLayout
		handle, count uint32
		elements      P
	}
	dequeueMessage[P any] struct {
		_                      structs.HostLayout
		handle, blocking, size uint32
		buffer                 P
	}
)

const (
	iocConnect, iocCloseService = 0xc400, 0xc40b

	// gcmd is the firmware's service for general commands, which vcgencmd also uses.
	gcmd, gcmdVersion = 'G'<<24 | 'C'<<16 | 'M'<<8 | 'D', 1
	// maxMessage fits any answer. The driver would meet a smaller buffer with a kernel warning.
	maxMessage = 4096

	answerPeriod, answerTimeout = 5 * time.Millisecond, 2 * time.Second
)

// ioctls returns the requests whose numbers contain the size of their argument.
func ioctls[P any]() (create, queue, dequeue uintptr) {
	const write, readWrite = 1 << 30, 3 << 30
	return readWrite | unsafe.Sizeof(createService[P]{})<<16 | 0xc402,
		write | unsafe.Sizeof(queueMessage[P]{})<<16 | 0xc404,
		readWrite | unsafe.Sizeof(dequeueMessage[P]{})<<16 | 0xc408
}

// vchiq is the driver through which a Pi before the 5 talks to its firmware.
type vchiq interface {
	withValue(request uintptr, value uint32) error
	withPointer(request uintptr, argument unsafe.Pointer) (int, error)
}

// vchiqFile repeats what a signal has interrupted, which the driver leaves to its caller.
type vchiqFile int

func (f vchiqFile) withValue(request uintptr, value uint32) error {
	for {
		if err := unix.IoctlSetInt(int(f), uint(request), int(value)); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (f vchiqFile) withPointer(request uintptr, argument unsafe.Pointer) (int, error) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(f), request, uintptr(argument))
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// askFirmware connects anew each time, so that a late answer is never taken for the next one.
func askFirmware(command string) ([]byte, error) {
	fd, err := unix.Open("/dev/vchiq", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening /dev/vchiq: %w", err)
	}
	defer func() { _ = unix.Close(fd) }()
	return exchange(vchiqFile(fd), command)
}

func exchange(driver vchiq, command string) ([]byte, error) {
	create, queue, dequeue := ioctls[unsafe.Pointer]()
	if err := driver.withValue(iocConnect, 0); err != nil {
		return nil, fmt.Errorf("connecting: %w", err)
	}
	// With isVCHI the driver keeps the answer until it is fetched.
	service := createService[unsafe.Pointer]{isOpen: 1, isVCHI: 1}
	service.params.fourcc, service.params.version, service.params.minVersion = gcmd, gcmdVersion, gcmdVersion
	if _, err := driver.withPointer(create, unsafe.Pointer(&service)); err != nil {
		return nil, fmt.Errorf("opening the service GCMD: %w", err)
	}
	// If this fails, closing the file ends the service.
	defer func() { _ = driver.withValue(iocCloseService, service.handle) }()

	text := append([]byte(command), 0)
	part := element[unsafe.Pointer]{data: unsafe.Pointer(&text[0]), size: uint32(len(text))}
	question := queueMessage[unsafe.Pointer]{handle: service.handle, count: 1, elements: unsafe.Pointer(&part)}
	if _, err := driver.withPointer(queue, unsafe.Pointer(&question)); err != nil {
		return nil, fmt.Errorf("sending the command: %w", err)
	}

	// The device cannot be polled, and a blocking fetch has no timeout.
	answer := make([]byte, maxMessage)
	fetch := dequeueMessage[unsafe.Pointer]{handle: service.handle, size: maxMessage, buffer: unsafe.Pointer(&answer[0])}
	for range answerTimeout / answerPeriod {
		time.Sleep(answerPeriod)
		n, err := driver.withPointer(dequeue, unsafe.Pointer(&fetch))
		if err == nil {
			return answer[:n], nil
		}
		if !errors.Is(err, unix.EAGAIN) {
			return nil, fmt.Errorf("fetching the answer: %w", err)
		}
	}
	return nil, fmt.Errorf("no answer within %v", answerTimeout)
}
