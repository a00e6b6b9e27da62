package device

// stagedValues bounds the tensors that pass through Go between a device's stages.
const stagedValues = 1 << 22

// Parts divides draws into parts of about stagedValues values.
func (d Draws) Parts(valuesPerDraw int) []Draws {
	var parts []Draws
	for from, step := d.From, max(1, stagedValues/max(1, valuesPerDraw)); from < d.To; from += step {
		parts = append(parts, Draws{From: from, To: min(d.To, from+step)})
	}
	return parts
}

// SampleInStages gives the bits of a sampler's Sample by its Logits and its Reduce.
// width is the number of logits of one draw.
func SampleInStages(s Sampler, width int, noise Noise, images []Image, draws Draws, into []Statistics) error {
	for _, part := range draws.Parts(len(images) * width) {
		logits, err := s.Logits(noise, images, part)
		if err != nil {
			return err
		}
		if err := s.Reduce(logits, images, part, into); err != nil {
			return err
		}
	}
	return nil
}
