package needs

import "colep/internal/run/folder"

// Draft is New for a manifest whose images are still being identified. It lists the
// clean images alone, a block of which depends on no fingerprints but its own.
func Draft(manifest *folder.Manifest) (*Run, error) {
	withoutImages := *manifest
	withoutImages.Images.Labels = nil
	run, err := New(&withoutImages)
	if err != nil {
		return nil, err
	}
	run.Manifest = manifest
	run.ImageSets = []*ImageSet{run.cleanImages()}
	return run, nil
}
