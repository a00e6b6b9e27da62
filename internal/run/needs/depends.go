package needs

import (
	"fmt"
	"maps"

	"colep/internal/certificate"
	"colep/internal/device"
	"colep/internal/run/folder"
)

// The keys and hashes of this file are stored, and so are part of the format.

// Depends is everything that shapes one statistic of one block.
func (s *ImageSet) Depends(needed Statistic, block int) map[string]string {
	depends := maps.Clone(needed.depends)
	depends["images"] = s.identity(block, s.Attack != nil || needed.Kind == LeafIntervals)
	return depends
}

// identity is a hash of a block's images, which all its statistics ask for.
func (s *ImageSet) identity(block int, labelled bool) string {
	key := [2]any{block, labelled}
	if known, found := s.identities.Load(key); found {
		return known.(string)
	}
	images := &s.manifest.Images
	identity := []any{images.Height, images.Width, images.Channels}
	for i, index := range s.BlockImages(block) {
		identity = append(identity, index, images.Fingerprints[index])
		if s.Attack != nil && s.Attack.Given() {
			identity = append(identity, images.Attacked.Fingerprints[block*folder.BlockSize+i])
		}
		if labelled {
			identity = append(identity, images.Labels[index])
		}
	}
	digest := folder.Digest(identity...)
	s.identities.Store(key, digest)
	return digest
}

// Depends is everything but the images that shapes a statistic of clean images.
func (r *Run) Depends(needed Statistic) map[string]string {
	exp := r.Experiment
	depends := map[string]string{}
	if needed.Kind == Preview {
		return depends
	}
	var models, normalisation []any
	for i, record := range r.Models {
		models = append(models, record.SHA256, record.Runner)
		if record.Complement != nil {
			models = append(models, record.Complement)
		}
		normalisation = append(normalisation, exp.Models[i].Normalize)
	}
	depends["models"], depends["normalize"] = folder.Digest(models...), folder.Digest(normalisation...)
	if needed.Kind != LeafIntervals {
		depends["engine"] = r.Engine.String()
	}
	if needed.Kind.Noisy() {
		depends["sigma"], depends["seed"] = fmt.Sprint(exp.Smoothing.Sigma), fmt.Sprint(exp.Seed)
	}
	if needed.Kind == LeafIntervals || needed.Kind.Summed() {
		r.addHeads(depends)
	}
	if needed.Kind == ScoreMoments {
		depends["grid"] = folder.Digest(r.Grid.Edges)
		r.addKnowledge(depends, needed.Score.Reasoning)
		if needed.Score.Kind == certificate.RAPS {
			depends["raps"] = fmt.Sprint(exp.Conformal.RAPS.Penalty, " ", exp.Conformal.RAPS.FreeRanks)
		}
	}
	return depends
}

func (r *Run) attackDepends(a Attack) map[string]string {
	exp := r.Experiment
	depends := map[string]string{"engine": r.Engine.String(), "attack.steps": fmt.Sprint(exp.Attack.Steps)}
	if r.Images.Entry.Range != nil {
		depends["data.range"] = fmt.Sprint(r.Images.Entry.Bounds()) // the attack stays within it
	}
	if a.Objective.Noisy() {
		depends["attack.draws"] = fmt.Sprint(exp.Attack.Draws)
		depends["sigma"], depends["seed"] = fmt.Sprint(exp.Smoothing.Sigma), fmt.Sprint(exp.Seed)
	}
	r.addHeads(depends)
	r.addKnowledge(depends, a.Objective.Reasoning)
	if a.Objective.Paper && a.Objective.Reasoning != certificate.None && r.ChainsChangeConcepts() {
		depends["knowledge"] = folder.Digest(depends["knowledge"], "chains")
	}
	return depends
}

var activationCodes = map[device.HeadActivation]int{device.Softmax: 0, device.Sigmoid: 1, device.Probability: 2}

// addHeads hashes plain lists, so that a field added to device.Head leaves old
// run folders valid.
func (r *Run) addHeads(depends map[string]string) {
	var columns, activations, temperatures []any
	for _, head := range r.Heads.List {
		columns = append(columns, head.Columns, head.Leaves)
		activations, temperatures = append(activations, activationCodes[head.Activation]), append(temperatures, head.Temperature)
	}
	depends["outputs"] = folder.Digest(r.Heads.Classes, columns)
	depends["activation"], depends["temperature"] = folder.Digest(activations...), folder.Digest(temperatures...)
}

func (r *Run) addKnowledge(depends map[string]string, reasoning string) {
	if reasoning == certificate.None {
		return
	}
	knowledge := r.Knowledge
	parts := []any{knowledge.Classes, knowledge.Concepts, knowledge.ClosedWorld}
	for _, c := range knowledge.Circuits {
		parts = append(parts, c.Weight, c.Share, len(c.Rules))
		for _, rule := range c.Rules {
			parts = append(parts, rule.String(), rule.Weight)
		}
	}
	// Marked only where it matters, so that other statistics keep their hashes.
	if r.ChainsChangeScores(reasoning) {
		parts = append(parts, "chains")
	}
	depends["knowledge"] = folder.Digest(parts...)
}
