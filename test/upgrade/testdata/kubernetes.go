package main

import "k8s.io/component-base/version"

func init() {
	if err := version.SetDynamicVersion(version.Get().GitVersion + "+b"); err != nil {
		panic(err)
	}
}
