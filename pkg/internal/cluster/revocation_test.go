package cluster

import (
	"reflect"
	"testing"
)

func TestRevocationsOnlyGrow(t *testing.T) {
	a := Revocations{Holders: map[string]Cutoff{"kim": {Serial: 8, Time: 1}}, Nodes: map[NodeID]string{"1": ""}}
	b := Revocations{Holders: map[string]Cutoff{"kim": {Serial: 3, Time: 2}, "lee": {Serial: 4}}, Nodes: map[NodeID]string{"1": "pi", "2": "nuc"}}
	want := Revocations{Holders: map[string]Cutoff{"kim": {Serial: 8, Time: 2}, "lee": {Serial: 4}}, Nodes: b.Nodes}
	for _, got := range []Revocations{a.Merge(b), b.Merge(a), want.Merge(a), want.Merge(Revocations{}), Revocations{}.Merge(want)} {
		if !reflect.DeepEqual(got, want) || got.Digest() != want.Digest() {
			t.Errorf("got %+v", got)
		}
	}
	if len(a.Holders) != 1 || len(a.Nodes) != 1 {
		t.Errorf("merging changed one into %+v", a)
	}
	for _, less := range []Revocations{{}, a, b, {Holders: want.Holders}, {Nodes: want.Nodes}} {
		if !want.Covers(less) || less.Covers(want) || less.Digest() == want.Digest() {
			t.Errorf("%+v does not count as less", less)
		}
	}
	if empty := (Revocations{Nodes: map[NodeID]string{}}); empty.Digest() != (Revocations{}).Digest() {
		t.Error("an empty set differs from itself once it was sent")
	}
}

func TestWhoIsShutOut(t *testing.T) {
	r := Revocations{Holders: map[string]Cutoff{"kim": {Serial: 8}}, Nodes: map[NodeID]string{"1": ""}}
	if !r.Voids("kim", 7) || r.Voids("kim", 8) || r.Voids("lee", 0) {
		t.Error("a cutoff must void its holder's earlier certificates, and no others")
	}
	if !r.Removes("1") || r.Removes("2") {
		t.Error("a node is removed by its ID, even with no name")
	}
}
