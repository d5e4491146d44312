//go:build e2e && linux

package config

import (
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func applyAddress(t *testing.T, c *labtest.Cluster, machine, block, address string) error {
	c.WriteSeed(machine, block)
	c.WriteFile(machine+"/network-config", "ethernets: {eth0: {addresses: ["+address+"/24]}}")
	said, err := operate(c, "apply", "--seed", machine, "--machine", machine, "--yes")
	t.Log(said)
	return err
}

func TestAnAddressThatCutsAVMOffUndoesItself(t *testing.T) {
	c := labtest.Up(t, "1")
	vm := c.Add("qemu", labtest.Set("role=worker"))[0]
	c.WaitCurrent()
	labtest.Fails(t, "an address of another network", applyAddress(t, c, vm, "role: worker", "192.0.2.7"), vm+" went back, because it lost the cluster")
	labtest.Equal(t, "its address", c.Node(vm).Address, c.Machine(vm).Address.String())

	labtest.Must(t, applyAddress(t, c, vm, "role: worker", "10.77.0.222"))
	labtest.Equal(t, "its address", c.Node(vm).Address, "10.77.0.222")
	c.WaitKubectl("10.77.0.222", "get", "node", vm, "-o", "jsonpath={.status.addresses[0].address}{.spec.unschedulable}")
}

// It is in touch with its leader, which is itself, wherever it is.
func TestTheOnlyMachineGoesBackFromAnAddressThatNobodyReaches(t *testing.T) {
	c := labtest.Up(t, "1")
	c.Timeout = 10 * time.Minute
	c.Kubeconfig() // The lab knows only the address that it gave out.
	labtest.Fails(t, "an address of another network", applyAddress(t, c, "n1", "", "192.0.2.7"), "no other machine could reach it")
	labtest.Must(t, applyAddress(t, c, "n1", "", "10.77.0.222"))
	c.WaitKubectl("10.77.0.222", "get", "node", "n1", "-o", "jsonpath={.status.addresses[0].address}")

	// Its disk has the change, and its card does not.
	c.Off("n1")
	c.On(lab.SameAddress, "n1")
	c.WaitExec(lab.Client, "nodeinit status --node 10.77.0.222")
}
