package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const (
	codeSilent = "NodeSilent"
	// manyAlike is from how many problems with one cause they share a card.
	manyAlike = 4
)

// tone chooses an icon and a colour. It never stands without words.
type tone string

const (
	good    tone = "good"
	warning tone = "warning"
	bad     tone = "bad"
	busy    tone = "busy"
	unknown tone = "unknown"
)

type mark struct {
	Tone tone
	Text string
}

type problem struct {
	api.Problem
	Tone tone
	// Machines are those of its nodes that have a page, and Others the rest.
	Machines []api.Node
	Others   []string
}

// problemsOf puts together what many machines have alike, so that a failed switch fills no more than one card.
func problemsOf(s sighting) (all []problem) {
	alike := func(p api.Problem) string { return fmt.Sprint(p.Code, p.Planned, p.Cause) }
	counts, cards := map[string]int{}, map[string]int{}
	for _, p := range s.Problems {
		counts[alike(p)]++
	}
	for _, p := range s.Problems {
		i, known := cards[alike(p)]
		if !known || counts[alike(p)] < manyAlike {
			i, cards[alike(p)] = len(all), len(all)
			all = append(all, problem{Problem: p, Tone: toneOf(p)})
		} else {
			all[i].Consequences = slices.Concat(all[i].Consequences, p.Consequences)
		}
		for _, name := range p.Nodes {
			if node, known := s.Node(name); known {
				all[i].Machines = append(all[i].Machines, node)
			} else {
				all[i].Others = append(all[i].Others, name)
			}
		}
	}
	return all
}

func toneOf(p api.Problem) tone {
	switch {
	case p.Planned:
		return busy
	case p.Stops() || p.Code == "NoAnswer" || p.Code == "MirrorUnavailable" || p.Code == "VolumeLost":
		return bad
	}
	return warning
}

// verdictOf answers whether everything is all right. It says so only of what it knows to be the present.
func verdictOf(picture answer[sighting], problems []problem, applications answer[[]api.Application]) mark {
	needy := slices.DeleteFunc(slices.Clone(problems), func(p problem) bool { return p.Planned })
	switch {
	case picture.Value.Lost || picture.Failure != "":
		return mark{bad, "Contact with the cluster is lost"}
	case !picture.Current():
		return mark{unknown, "Asking the machines…"}
	case len(picture.Value.Nodes) > 0 && picture.Value.ClusterID == "":
		return mark{busy, "No cluster has been founded yet"}
	case len(needy) > 0:
		worst := warning
		if slices.ContainsFunc(needy, func(p problem) bool { return p.Tone == bad }) {
			worst = bad
		}
		return mark{worst, count(len(needy), "problem") + map[bool]string{true: " needs you", false: " need you"}[len(needy) == 1]}
	case len(problems) > 0:
		return mark{busy, "Nothing needs you now"}
	case applications.Failure != "":
		return mark{warning, "Kubernetes does not answer"}
	case len(notReady(applications)) > 0:
		return mark{warning, "Not every application is ready"}
	}
	return mark{good, "Everything is all right"}
}

func notReady(applications answer[[]api.Application]) []api.Application {
	if !applications.Current() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(applications.Value), func(a api.Application) bool { return a.Ready >= a.Wanted })
}

type machine struct {
	api.Node
	State           mark
	Leads, HoldsVIP bool
	Vitals          answer[api.Vitals]
	Plots           []plot
}

func stateOf(s sighting, node api.Node) mark {
	switch order := node.Order; {
	case s.Lost:
		return mark{unknown, "Unknown"}
	case node.IsOff():
		return mark{unknown, "Switched off"}
	case order != nil && !order.Overdue:
		return mark{busy, "Under an order to " + string(order.Action)}
	case node.Has(codeSilent):
		return mark{bad, "Silent"}
	case node.Role == api.RolePending:
		return mark{busy, "Waiting to join"}
	case !node.Ready:
		return mark{warning, "Not ready"}
	}
	return mark{good, "Ready"}
}

func (d *Dashboard) machinesOf(s sighting, points int, nodes ...api.Node) (all []machine) {
	vitals := d.vitalsOf(s, nodes...)
	for _, node := range nodes {
		v := vitals[node.ID]
		v.Late = v.Late || s.Lost || node.Has(codeSilent)
		all = append(all, machine{
			Node: node, State: stateOf(s, node), Leads: node.Name == s.Leader, HoldsVIP: node.Name == s.VIP.Holder, Vitals: v, Plots: plotsOf(v, points),
		})
	}
	rank := func(m machine) int {
		return map[bool]int{true: 2}[m.State.Tone == good] + map[bool]int{false: 1}[m.Voter]
	}
	slices.SortStableFunc(all, func(a, b machine) int { return cmp.Compare(rank(a), rank(b)) })
	return all
}

type overview struct {
	Problems      []problem
	Machines      []machine
	Ready, Voters int
	NotReady      []api.Application
	Progress      progress
}

func (d *Dashboard) overview(picture answer[sighting], _ *http.Request) any {
	s := picture.Value
	o := overview{Problems: problemsOf(s), Machines: d.machinesOf(s, 40, s.Nodes...), NotReady: notReady(d.lastApplications(s)), Progress: d.progressOf(s)}
	for _, m := range o.Machines {
		if m.Ready && !s.Lost {
			o.Ready++
		}
		if m.Voter {
			o.Voters++
		}
	}
	return o
}
