package main

import "testing"

func TestSettingsChangeInPlace(t *testing.T) {
	const program = "code\x00bootcmd=scan\x00bootdelay=2\x00soc=bcm\x00\x00more"
	for changes, want := range map[string]string{
		"# a=b\nsoc=\nbootdelay=-2\n": "code\x00bootcmd=scan\x00bootdelay=-2\x00\x00\x00\x00\x00\x00\x00\x00\x00more",
		"bootdelay=-2":                "",
	} {
		got := []byte(program)
		if err := edit(got, changes); (err != nil) != (want == "") || err == nil && string(got) != want {
			t.Errorf("%q gives %q (%v), want %q", changes, got, err, want)
		}
	}
	if edit([]byte("no settings"), "") == nil {
		t.Error("a program without settings was accepted")
	}
}
