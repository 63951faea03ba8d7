.PHONY: install uninstall package

release := $(or $(CARGO_TARGET_DIR),target)/release

install:
	@packaging/check-prerequisites
	packaging/cargo-build --package vorpal_bunny
	packaging/module install $(release)/libvorpal_bunny.so

uninstall:
	packaging/module uninstall

package:
	@packaging/check-prerequisites dh=debhelper dh_php=dh-php dpkg-buildpackage=dpkg-dev
	packaging/cargo-build --workspace
	packaging/build-debs $(release)/libvorpal_bunny.so $(release)/vorpal-bunny-gateway dist
