package view

import (
	"errors"
	"maps"
	"slices"

	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/view/mountns"
)

var mountBudget = &descriptors.Use{Name: "additions to the mount view", Percent: 50}

// layer is a tree that was mounted after the start, and the mounts within it. What it covers stays
// beneath it, for the processes that are in there and for when the layer is taken off again.
type layer []*mount

func (l layer) top() string { return l[0].At }

// with returns the layout as a layer leaves it.
func (l layout) with(added layer) layout {
	after := maps.Clone(l)
	maps.DeleteFunc(after, func(at string, _ *mount) bool { return resolve.Within(at, added.top()) })
	for _, m := range added {
		after[m.At] = m
	}
	return after
}

// shows reports whether the layout has a mount, or another that does its work.
func (l layout) shows(m *mount) bool {
	holder := l.holder(m.At)
	switch {
	case holder == nil:
		return false
	case holder.kind == bind && m.kind == bind && holder.At == m.At && holder.File.ID != m.File.ID:
		return false
	case holder.kind == bind && m.kind != target:
		return !holder.ReadOnly || m.ReadOnly || m.kind == graft
	}
	return holder.At == m.At && holder.kind == m.kind
}

// follow mounts what has been added to the grant, and takes off what has been taken back.
// Where a mount fails, the skeleton still serves the files, unless they lie in a private directory.
func (v *View) follow() error {
	wanted := arrange(v.policy, v.private)
	errs := []error{v.dropLayers(wanted)}
	all := wanted.inOrder()
	for _, m := range all {
		now := *v.layout.Load()
		switch holder := now.holder(m.At); {
		case now.shows(m):
		case !now.hasBeneath(m.At):
			errs = append(errs, v.addLayer(now, layer{m}))
		case holder == nil || holder.kind == graft:
			// The skeleton serves the path. A mount there would cover the mounts beneath it,
			// and its removal would detach a process that had entered them.
		default:
			isOutside := func(other *mount) bool { return !resolve.Within(other.At, m.At) }
			errs = append(errs, v.addLayer(now, slices.DeleteFunc(slices.Clone(all), isOutside)))
		}
	}
	return errors.Join(errs...)
}

func (v *View) dropLayers(wanted layout) error {
	var kept, dropped []layer
	for _, l := range v.layers {
		overlaps := func(other layer) bool {
			return resolve.Within(l.top(), other.top()) || resolve.Within(other.top(), l.top())
		}
		isUnwanted := func(m *mount) bool { return !wanted.shows(m) }
		if slices.ContainsFunc(l, isUnwanted) || slices.ContainsFunc(dropped, overlaps) {
			dropped = append(dropped, l)
		} else {
			kept = append(kept, l)
		}
	}
	now := v.first
	for _, l := range kept {
		now = now.with(l)
	}
	for _, l := range slices.Backward(dropped) {
		if err := v.root.Remove(&l[0].Mount); err != nil {
			return err
		}
		if now[l.top()] == nil {
			v.placeholders.release(now, l.top())
		}
	}
	mountBudget.Release(len(dropped))
	v.layers = kept
	v.layout.Store(&now)
	return nil
}

func (v *View) addLayer(now layout, added layer) error {
	after := now.with(added)
	var mounts []*mountns.Mount
	for _, m := range added {
		if err := v.placeholders.make(after, m); err != nil {
			return err
		}
		mounts = append(mounts, &m.Mount)
	}
	if err := mountBudget.Take(1); err != nil {
		return err
	}
	if err := v.root.Add(mounts); err != nil {
		mountBudget.Release(1)
		return err
	}
	v.layers = append(v.layers, added)
	v.layout.Store(&after)
	return nil
}
