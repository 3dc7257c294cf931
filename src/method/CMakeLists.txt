burnish_folder(method USES train objective)
burnish_precompile(burnish_method)
burnish_embed_python(burnish_method worker math_verify)
