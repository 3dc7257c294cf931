burnish_folder(method USES engine objective data report)
burnish_precompile(burnish_method)
