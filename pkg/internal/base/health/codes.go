package health

import "slices"

// Code names a kind of condition. Scripts match on codes, so they never change.
type Code string

// Conditions that stop a node from going further.
const (
	SeedMissing        Code = "SeedMissing"
	SeedInvalid        Code = "SeedInvalid"
	StateUnreadable    Code = "StateUnreadable"
	NoAddress          Code = "NoAddress"
	WrongToken         Code = "WrongToken"
	SeedsDisagree      Code = "SeedsDisagree"
	PledgeStranded     Code = "PledgeStranded"
	WaitingForMachines Code = "WaitingForMachines"
	WaitingForCluster  Code = "WaitingForCluster"
	Founding           Code = "Founding"
	RangeOverlap       Code = "RangeOverlap"
	Removed            Code = "Removed"
	DiskMoved          Code = "DiskMoved"
	EtcdFailing        Code = "EtcdFailing"
	NoQuorum           Code = "NoQuorum"
	JoinFailed         Code = "JoinFailed"
	VersionTooOld      Code = "VersionTooOld"
	VersionTooNew      Code = "VersionTooNew"
	ClockSkew          Code = "ClockSkew"
	UnitFailing        Code = "UnitFailing"
	ImagesFailing      Code = "ImagesFailing"
	APIUnreachable     Code = "APIUnreachable"
	NodeNotReady       Code = "NodeNotReady"
)

// Conditions that a node works on beside.
const (
	DiskFull          Code = "DiskFull"
	MemoryLow         Code = "MemoryLow"
	DiskSlow          Code = "DiskSlow"
	EtcdFull          Code = "EtcdFull"
	EtcdDiverged      Code = "EtcdDiverged"
	TwoClusters       Code = "TwoClusters"
	SeedRejected      Code = "SeedRejected"
	SeedMistake       Code = "SeedMistake"
	SeedEdited        Code = "SeedEdited"
	SeedPassedOver    Code = "SeedPassedOver"
	AdapterMissing    Code = "AdapterMissing"
	SettingRefused    Code = "SettingRefused"
	ConfigFailed      Code = "ConfigFailed"
	AddressInUse      Code = "AddressInUse"
	ManifestFailing   Code = "ManifestFailing"
	ChartFailing      Code = "ChartFailing"
	AddonFailing      Code = "AddonFailing"
	VolumesStale      Code = "VolumesStale"
	VolumeOrphaned    Code = "VolumeOrphaned"
	DiskRepaired      Code = "DiskRepaired"
	VolumeLost        Code = "VolumeLost"
	VolumesFull       Code = "VolumesFull"
	MirrorDegraded    Code = "MirrorDegraded"
	MirrorUnavailable Code = "MirrorUnavailable"
	DiskMissing       Code = "DiskMissing"
	DiskUnusable      Code = "DiskUnusable"
	PolicyNotEnforced Code = "PolicyNotEnforced"
	FirewallFailing   Code = "FirewallFailing"
	VIPInUse          Code = "VIPInUse"
	VIPUnusable       Code = "VIPUnusable"
	VoterDown         Code = "VoterDown"
	VotersStuck       Code = "VotersStuck"
	NodeSilent        Code = "NodeSilent"
	APIServerNotReady Code = "APIServerNotReady"
	DiscoveryFailing  Code = "DiscoveryFailing"
	PullFailing       Code = "PullFailing"
	ImageMismatch     Code = "ImageMismatch"
	ImportMissing     Code = "ImportMissing"
	BackupFailing     Code = "BackupFailing"
	BackupOld         Code = "BackupOld"
	UpgradeHalted     Code = "UpgradeHalted"
	RotationStuck     Code = "RotationStuck"
	RolesUnbound      Code = "RolesUnbound"
	SlotsFailing      Code = "SlotsFailing"
	HostSetupFailed   Code = "HostSetupFailed"
	NotifyFailing     Code = "NotifyFailing"
	DiskFilling       Code = "DiskFilling"
	VolumeFilling     Code = "VolumeFilling"
	DiskWorn          Code = "DiskWorn"
	DiskFailing       Code = "DiskFailing"
	LowVoltage        Code = "LowVoltage"
	Overheating       Code = "Overheating"
	NoSpare           Code = "NoSpare"
)

// blocking is in the order of a boot, so that each may be the cause of all after it.
var blocking = []Code{
	SeedMissing, SeedInvalid, StateUnreadable, NoAddress, WrongToken, SeedsDisagree, PledgeStranded,
	WaitingForMachines, WaitingForCluster, Founding, RangeOverlap, Removed, DiskMoved, EtcdFailing, NoQuorum,
	JoinFailed, VersionTooOld, VersionTooNew, ClockSkew, UnitFailing, ImagesFailing, APIUnreachable, NodeNotReady,
}

// Blocks reports whether the condition stops a node from going further.
func (c Code) Blocks() bool { return slices.Contains(blocking, c) }

func (c Code) rank() int {
	if c == DiskFull || c == DiskSlow || c == MemoryLow {
		return -1 // They can be the cause of anything, and hide nothing.
	}
	if i := slices.Index(blocking, c); i >= 0 {
		return i
	}
	return len(blocking)
}
