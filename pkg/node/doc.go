// Package node wires up the three programs that a node's units start. It runs
// on Linux only, as root, and takes over the machine: it is for the node image
// and no other system.
package node
