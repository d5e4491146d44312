package kube

// IDLabel carries a node's ID, and marks the Nodes that run our image.
const IDLabel = "nodeinit.internal/id"

// NativeLabel is "true" on those too, for selectors that need a value.
const NativeLabel = "nodeinit.internal/native"

// MirroredLabel is on each PersistentVolume that has two copies.
const MirroredLabel = "nodeinit.internal/mirrored"

// OnlyCopyAnnotation names the node, while such a volume has only one that is current.
const OnlyCopyAnnotation = "nodeinit.internal/only-copy"
